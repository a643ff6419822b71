#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/text.h"
#include "models/onnx/rules.h"

// ONNX's ops by element, and its reductions.

namespace cnnbench::models::onnx {
namespace {

Ref power_of(Tensors& tensors, Ref x, double exponent) {
  constexpr double kMostMultiplications = 16;
  if (exponent < 0 && exponent != -0.5) {
    return binary(tensors, Arithmetic::kDivide, tensors.scalar(1), power_of(tensors, x, -exponent));
  }
  if (std::abs(exponent) == 0.5) {
    return unary(tensors, exponent > 0 ? Unary{Sqrt{}} : Unary{Rsqrt{}}, x);
  }
  if (exponent != std::floor(exponent)) {
    const Ref logarithm = unary(tensors, Unary{Log{}}, x);
    return unary(tensors, Unary{Exp{}},
                 binary(tensors, Arithmetic::kMultiply, logarithm, tensors.scalar(exponent)));
  }
  if (exponent == 0 || exponent > kMostMultiplications) {
    throw Refusal(
        formatted("a whole exponent must be 1 to {} in size, and is {}", kMostMultiplications, exponent));
  }
  return exponent == 1 ? x : binary(tensors, Arithmetic::kMultiply, power_of(tensors, x, exponent - 1), x);
}

Ref clipped(Tensors& tensors, Ref x, double low, double high) {
  if (is_fixed(tensors, x)) {  // in double precision, which shapes need
    return fold(tensors, {x}, x->type, [&](auto a) { return std::min(std::max(a[0], low), high); });
  }
  const Clip clip{.alpha = static_cast<float>(std::min(low, high)), .beta = static_cast<float>(high)};
  return unary(tensors, low == 0 && high > 0 ? Op(Relu{.cap = clip.beta}) : Op(Unary{clip}), x);
}

template <Arithmetic kArithmetic>
Refs arithmetic_rule(const Call& call) {
  return {binary(call.tensors, kArithmetic, call.input(0), call.input(1))};
}

template <typename Function>
Refs function_rule(const Call& call) {
  return {unary(call.tensors, Unary{Function{}}, call.input(0))};
}

template <auto kFunction, bool kCompares = false>
Refs folding_rule(const Call& call) {
  const Refs operands = std::is_invocable_v<decltype(kFunction), double> ? Refs{call.input(0)}
                                                                         : Refs{call.input(0), call.input(1)};
  return {fold(call.tensors, operands, kCompares ? OnnxType::kBool : operands[0]->type, [](auto a) -> double {
    if constexpr (std::is_invocable_v<decltype(kFunction), double>) {
      return kFunction(a[0]);
    } else {
      return kFunction(a[0], a[1]);
    }
  })};
}

template <bool kLargest>
Refs extreme_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  Ref result = call.input(0);
  for (size_t index = 1; index < call.inputs.size(); ++index) {
    Ref bound = call.input(index);
    if (is_fixed(tensors, result) && is_fixed(tensors, bound)) {
      result = fold(tensors, {result, bound}, result->type,
                    [](auto a) { return kLargest ? std::max(a[0], a[1]) : std::min(a[0], a[1]); });
      continue;
    }
    if (single_number(tensors, result)) {
      std::swap(result, bound);
    }
    const std::optional<double> limit = single_number(tensors, bound);
    if (!limit) {
      throw Refusal("cnnbench takes it only of a tensor and a single number");
    }
    result = with_rank(
        tensors,
        kLargest ? clipped(tensors, result, *limit, INFINITY) : clipped(tensors, result, -INFINITY, *limit),
        bound->rank());
  }
  return {result};
}

Ref without_reduced_axes(const Call& call, Ref x, const Axes& axes) {
  if (call.integer("keepdims", 1) != 0) {
    return x;
  }
  std::vector<int64_t> sizes;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      sizes.push_back(call.tensors.file_shape(x)[axis]);
    }
  }
  return reshaped(call.tensors, x, Shape(sizes));
}

template <Reduce::Kind kKind>
Refs reduce_rule(const Call& call) {
  const Axes axes = reduced_axes(call);
  return {without_reduced_axes(call, reduced(call.tensors, kKind, call.input(0), axes), axes)};
}

template <Reduce::Kind kKind>
Refs global_pool_rule(const Call& call) {
  Axes axes(std::max(call.input(0)->rank() - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return {reduced(call.tensors, kKind, call.input(0), axes)};
}

Refs reduce_product_rule(const Call& call) {
  const Axes axes = reduced_axes(call);
  const auto product = [](auto terms) {
    return std::accumulate(terms.begin(), terms.end(), 1.0, std::multiplies<>());
  };
  return {without_reduced_axes(call, fold_axes(call.tensors, call.input(0), axes, product), axes)};
}

Refs reduce_l2_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Axes axes = reduced_axes(call);
  const Ref squares = binary(tensors, Arithmetic::kMultiply, call.input(0), call.input(0));
  // The least normal float keeps the gradient finite where all terms are 0.
  const Ref sum = binary(tensors, Arithmetic::kAdd, reduced(tensors, Reduce::Kind::kSum, squares, axes),
                         tensors.scalar(std::numeric_limits<float>::min()));
  return {without_reduced_axes(call, unary(tensors, Unary{Sqrt{}}, sum), axes)};
}

Refs cast_to(Tensors& tensors, Ref x, OnnxType type) {
  if (!is_known(type) || (x->batched && !is_float(type))) {
    throw Refusal(formatted("cnnbench computes only in floats, and cannot cast this to data type {}",
                            static_cast<int>(type)));
  }
  return {is_float(type) && !x->constant ? x : fold(tensors, {x}, type, [](auto a) { return a[0]; })};
}

Refs clip_rule(const Call& call) {
  const auto bound = [&](size_t index, double otherwise) {
    return call.has(index) ? call.tensors.number(call.input(index)) : otherwise;
  };
  return {clipped(call.tensors, call.input(0), bound(1, -INFINITY), bound(2, INFINITY))};
}

Refs elu_rule(const Call& call) {
  return {unary(call.tensors, Unary{Elu{call.real("alpha", 1)}}, call.input(0))};
}

Refs gelu_rule(const Call& call) {
  const std::string form = call.text("approximate", "none");
  if (form != "none" && form != "tanh") {
    throw Refusal(formatted("cnnbench does not know the approximation '{}'", form));
  }
  return {unary(call.tensors, form == "tanh" ? Unary{GeluTanh{}} : Unary{Gelu{}}, call.input(0))};
}

Refs hard_sigmoid_rule(const Call& call) {
  return {unary(call.tensors, Unary{HardSigmoid{call.real("alpha", 0.2F), call.real("beta", 0.5F)}},
                call.input(0))};
}

Refs leaky_relu_rule(const Call& call) {
  return {unary(call.tensors, Unary{LeakyRelu{call.real("alpha", 0.01F)}}, call.input(0))};
}

Refs mish_rule(const Call& call) {
  const Ref gate = unary(call.tensors, Unary{Tanh{}}, unary(call.tensors, Unary{Softplus{}}, call.input(0)));
  return {binary(call.tensors, Arithmetic::kMultiply, call.input(0), gate)};
}

Refs modulo_rule(const Call& call) {
  const bool truncates = call.integer("fmod", 0) != 0;
  return {fold(call.tensors, {call.input(0), call.input(1)}, call.input(0)->type, [&](auto a) {
    const double rest = std::fmod(a[0], a[1]);
    return truncates || rest * a[1] >= 0 ? rest : rest + a[1];
  })};
}

Refs negate_rule(const Call& call) {
  return {binary(call.tensors, Arithmetic::kMultiply, call.input(0), call.tensors.scalar(-1))};
}

Refs power_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref x = call.input(0);
  if (is_fixed(tensors, x) && is_fixed(tensors, call.input(1))) {
    return {fold(tensors, {x, call.input(1)}, x->type, [](auto a) { return std::pow(a[0], a[1]); })};
  }
  const std::optional<double> exponent = single_number(tensors, call.input(1));
  if (!exponent || !std::isfinite(*exponent)) {
    throw Refusal("its exponent must be a single number");
  }
  return {with_rank(tensors, power_of(tensors, x, *exponent), call.input(1)->rank())};
}

// A single slope is trained too, so it must not look like a single number.
Refs parametric_relu_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  Ref slope = call.input(1);
  if (slope->weight && slope->shape.elements() == 1) {
    slope = tensors.in_row_major(slope);
  }
  const Ref positive = unary(tensors, Relu{}, call.input(0));
  const Ref negative = binary(tensors, Arithmetic::kSubtract, call.input(0), positive);
  return {
      binary(tensors, Arithmetic::kAdd, positive, binary(tensors, Arithmetic::kMultiply, negative, slope))};
}

Refs reciprocal_rule(const Call& call) {
  return {binary(call.tensors, Arithmetic::kDivide, call.tensors.scalar(1), call.input(0))};
}

Refs sum_rule(const Call& call) {
  Ref sum = call.input(0);
  for (size_t index = 1; index < call.inputs.size(); ++index) {
    sum = binary(call.tensors, Arithmetic::kAdd, sum, call.input(index));
  }
  return {sum};
}

Refs swish_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const float alpha = call.real("alpha", 1);
  if (alpha == 1) {
    return function_rule<Silu>(call);
  }
  const Ref scaled = binary(tensors, Arithmetic::kMultiply, call.input(0), tensors.scalar(alpha));
  return {binary(tensors, Arithmetic::kMultiply, call.input(0), unary(tensors, Unary{Sigmoid{}}, scaled))};
}

Refs where_rule(const Call& call) {
  return {fold(call.tensors, {call.input(0), call.input(1), call.input(2)}, call.input(1)->type,
               [](auto a) { return a[0] != 0 ? a[1] : a[2]; })};
}

constexpr std::string_view kReducing = "axes keepdims noop_with_empty_axes";

constexpr Rule kArithmeticRules[] = {
    {"Abs", function_rule<Abs>},
    {"Add", arithmetic_rule<Arithmetic::kAdd>},
    {"And", folding_rule<std::logical_and<double>{}, true>, "", true},
    {"Cast",
     [](const Call& call) {
       return cast_to(call.tensors, call.input(0), static_cast<OnnxType>(call.integer("to")));
     },
     "to saturate round_mode"},
    {"CastLike", [](const Call& call) { return cast_to(call.tensors, call.input(0), call.input(1)->type); },
     "saturate round_mode"},
    {"Ceil", folding_rule<[](double x) { return std::ceil(x); }>, "", true},
    {"Clip", clip_rule},
    {"Div", arithmetic_rule<Arithmetic::kDivide>},
    {"Elu", elu_rule, "alpha"},
    {"Equal", folding_rule<std::equal_to<double>{}, true>, "", true},
    {"Erf", function_rule<Erf>},
    {"Exp", function_rule<Exp>},
    {"Floor", folding_rule<[](double x) { return std::floor(x); }>, "", true},
    {"Gelu", gelu_rule, "approximate"},
    {"GlobalAveragePool", global_pool_rule<Reduce::Kind::kMean>},
    {"GlobalMaxPool", global_pool_rule<Reduce::Kind::kMax>},
    {"Greater", folding_rule<std::greater<double>{}, true>, "", true},
    {"GreaterOrEqual", folding_rule<std::greater_equal<double>{}, true>, "", true},
    {"HardSigmoid", hard_sigmoid_rule, "alpha beta"},
    {"HardSwish", function_rule<HardSwish>},
    {"LeakyRelu", leaky_relu_rule, "alpha"},
    {"Less", folding_rule<std::less<double>{}, true>, "", true},
    {"LessOrEqual", folding_rule<std::less_equal<double>{}, true>, "", true},
    {"Log", function_rule<Log>},
    {"Max", extreme_rule<true>},
    {"Min", extreme_rule<false>},
    {"Mish", mish_rule},
    {"Mod", modulo_rule, "fmod", true},
    {"Mul", arithmetic_rule<Arithmetic::kMultiply>},
    {"Neg", negate_rule},
    {"Not", folding_rule<std::logical_not<double>{}, true>, "", true},
    {"Or", folding_rule<std::logical_or<double>{}, true>, "", true},
    {"Pow", power_rule},
    {"PRelu", parametric_relu_rule},
    {"Reciprocal", reciprocal_rule},
    {"ReduceL2", reduce_l2_rule, kReducing},
    {"ReduceMax", reduce_rule<Reduce::Kind::kMax>, kReducing},
    {"ReduceMean", reduce_rule<Reduce::Kind::kMean>, kReducing},
    {"ReduceProd", reduce_product_rule, kReducing, true},
    {"ReduceSum", reduce_rule<Reduce::Kind::kSum>, kReducing},
    {"Relu", [](const Call& call) { return Refs{clipped(call.tensors, call.input(0), 0, INFINITY)}; }},
    {"Sigmoid", function_rule<Sigmoid>},
    {"Softplus", function_rule<Softplus>},
    {"Sqrt", function_rule<Sqrt>},
    {"Sub", arithmetic_rule<Arithmetic::kSubtract>},
    {"Sum", sum_rule},
    {"Swish", swish_rule, "alpha"},
    {"Tanh", function_rule<Tanh>},
    {"Where", where_rule, "", true},
};

}  // namespace

std::span<const Rule> arithmetic_rules() { return kArithmeticRules; }

Axes reduced_axes(const Call& call) {
  Axes axes = axes_of(call.integers(1, "axes"), call.input(0)->rank());
  if (axes.empty() && call.integer("noop_with_empty_axes", 0) == 0) {
    axes.resize(call.input(0)->rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::ranges::sort(axes);
  return axes;
}

}  // namespace cnnbench::models::onnx
