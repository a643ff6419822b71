#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/text.h"
#include "models/onnx/rules.h"

// Ops by element, and reductions. Each runs on the data in whatever order that lies.

namespace cnnbench::models::onnx {
namespace {

Shape broadcast_together(const Shape& a, const Shape& b) {
  std::vector<int64_t> sizes = (a.rank() > b.rank() ? a : b).sizes();
  const Shape& shorter = a.rank() > b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = sizes[sizes.size() - shorter.rank() + axis];
    if (size != shorter[axis] && size != 1 && shorter[axis] != 1) {
      throw Refusal(formatted("the shapes {} and {} do not broadcast", a.to_string(), b.to_string()));
    }
    size = size == 1 ? shorter[axis] : size;
  }
  return formats::checked_onnx_shape(std::move(sizes));
}

Axes unit_axes(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) {
      axes.push_back(axis);
    }
  }
  return axes;
}

// A tensor that broadcasts to a whole one of the same rank.
struct Part {
  Shape shape;
  int64_t examples = 1;
};

// Shapes for the values of a whole tensor and of two parts of it, such that NumPy's rules broadcast them
// rightly. The whole's is `preferred` if that can be, which saves a Reshape.
std::array<Shape, 3> aligned_shapes(const Layout& whole, int64_t examples, const std::array<Part, 2>& parts,
                                    const Shape& preferred) {
  struct Run {
    int64_t size;
    std::array<bool, 2> in_part;
  };
  std::vector<Run> runs = {{examples, {parts[0].examples > 1, parts[1].examples > 1}}};
  for (const auto [axis, size] : whole.in_memory_order()) {
    const std::array in_part = {parts[0].shape[axis] > 1, parts[1].shape[axis] > 1};
    if (runs.size() > 1 && runs.back().in_part == in_part) {
      runs.back().size *= size;
    } else {
      runs.push_back({size, in_part});
    }
  }

  std::vector<Run> cut;
  std::vector<Run> left = runs;
  auto next = left.begin();
  for (const int64_t size : preferred.sizes()) {
    next = std::find_if(next, left.end(), [](const Run& run) { return run.size > 1; });
    if (size > 1 && (next == left.end() || next->size % size != 0)) {
      break;
    }
    cut.push_back({size, size > 1 ? next->in_part : std::array{false, false}});
    if (size > 1) {
      next->size /= size;
    }
  }
  if (std::ssize(cut) == preferred.rank() && preferred.elements() == examples * whole.shape().elements()) {
    runs = cut;
  } else if (runs.size() < 4) {
    runs.insert(runs.end() - (runs.size() > 1 ? 1 : 0), 4 - runs.size(), Run{1, {false, false}});
  }

  std::array<std::vector<int64_t>, 3> sizes;
  for (const Run& run : runs) {
    sizes[0].push_back(run.size);
    sizes[1].push_back(run.in_part[0] ? run.size : 1);
    sizes[2].push_back(run.in_part[1] ? run.size : 1);
  }
  return {Shape(sizes[0]), Shape(sizes[1]), Shape(sizes[2])};
}

Layout grown(Layout layout, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    layout = layout.factors(axis).empty() ? layout.with_size(axis, shape[axis]) : layout;
  }
  return layout;
}

using Fold = std::function<double(std::span<const double>)>;

// By element, with broadcasting.
Ref fold(Tensors& tensors, const Refs& operands, OnnxType type, const Fold& function) {
  Shape shape;
  std::vector<std::vector<double>> numbers;
  for (const Ref operand : operands) {
    shape = broadcast_together(shape, operand->shape);
    numbers.push_back(tensors.numbers(operand));
  }
  tensors.reserve_numbers(shape.elements());
  std::vector<double> results(shape.elements());
  std::vector<double> arguments(operands.size());
  for (int64_t index = 0; index < std::ssize(results); ++index) {
    for (size_t which = 0; which < operands.size(); ++which) {
      const Shape& own = operands[which]->shape;
      int64_t offset = 0;
      int64_t step = 1;
      int64_t rest = index;
      for (int from_end = 1; from_end <= own.rank(); ++from_end) {
        const int64_t size = shape[shape.rank() - from_end];
        offset += own[own.rank() - from_end] > 1 ? rest % size * step : 0;
        step *= own[own.rank() - from_end];
        rest /= size;
      }
      arguments[which] = numbers[which][offset];
    }
    results[index] = function(arguments);
  }
  return tensors.constant(shape, std::move(results), type);
}

bool is_fixed(Tensors& tensors, Ref x) { return x->constant || single_number(tensors, x); }

// Whether the operand changes nothing, as do the biases of zero that exporters give convolutions.
bool is_neutral(Tensors& tensors, Arithmetic arithmetic, Ref x) {
  const double neutral = arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kSubtract ? 0 : 1;
  return is_fixed(tensors, x) &&
         std::ranges::all_of(*tensors.folded(x)->constant, [&](double number) { return number == neutral; });
}

// The value and the axes for a reduction.
std::pair<Value, Axes> to_reduce(Tensors& tensors, Ref x, const Axes& axes) {
  require_within_example(x, axes);
  const Part kept{x->layout.without(axes).shape(), tensors.examples(x)};
  const auto [whole, part, same] =
      aligned_shapes(x->layout, kept.examples, {kept, kept}, tensors.present_shape(x));
  Axes summed;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (whole[axis] != part[axis]) {
      summed.push_back(axis);
    }
  }
  return {tensors.value_of(x, x->layout, whole), summed};
}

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

// Of constants.
Ref fold_axes(Tensors& tensors, Ref x, const Axes& axes,
              const std::function<double(std::span<const double>)>& function) {
  const Shape kept = x->layout.without(axes).shape();
  Axes order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int axis) { return std::ranges::count(axes, axis) == 0; });
  const std::vector<double> numbers = tensors.numbers(transposed(tensors, tensors.folded(x), order));
  if (numbers.empty()) {
    throw Refusal("its input has no elements");
  }
  const size_t terms = numbers.size() / kept.elements();
  std::vector<double> results;
  for (size_t first = 0; first < numbers.size(); first += terms) {
    results.push_back(function(std::span(numbers).subspan(first, terms)));
  }
  return tensors.constant(kept, std::move(results), x->type);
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

std::optional<double> single_number(Tensors& tensors, Ref x) {
  return (x->constant || x->weight) && x->shape.elements() == 1 ? std::optional(tensors.number(x))
                                                                : std::nullopt;
}

void require_within_example(Ref x, const Axes& axes) {
  if (x->place && std::ranges::count(axes, x->place->axis) > 0) {
    if (x->place->axis > 0) {  // as when a reshape has a batch of 1 baked in
      throw Refusal("an earlier reshape has moved the batch into an axis that it works along");
    }
    throw MixesExamples();
  }
}

Ref unary(Tensors& tensors, const Op& op, Ref x) {
  if (is_fixed(tensors, x)) {
    const auto* relu = std::get_if<Relu>(&op);
    const Formula formula{
        .kind = Formula::Kind::kFunction,
        .function = relu != nullptr ? UnaryFunction(Clip{0, relu->cap}) : std::get<Unary>(op).function};
    return fold(tensors, {x}, x->type, [&](auto a) { return formula(a[0], a[0]); });
  }
  const Value value = tensors.value_of(x, x->layout, tensors.present_shape(x));
  return tensors.computed(tensors.builder().apply(op, {value}), x->layout, x);
}

Ref binary(Tensors& tensors, Arithmetic arithmetic, Ref a, Ref b, Use use) {
  if (is_fixed(tensors, a) && is_fixed(tensors, b)) {
    const Formula formula{.kind = Formula::Kind::kArithmetic, .arithmetic = arithmetic};
    return fold(tensors, {a, b}, a->type, [&](auto x) { return formula(x[0], x[1]); });
  }
  const Shape file_shape = broadcast_together(tensors.file_shape(a), tensors.file_shape(b));
  const bool commutes = arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kMultiply;
  // The operand that sets the order is the largest, and of equals the latest, whose kernel can take the op
  // in.
  const auto weight_of = [&](Ref x) { return std::tuple(x->batched, x->shape.elements(), x->value); };
  if (commutes && weight_of(a) < weight_of(b)) {
    std::swap(a, b);
  }
  if (tensors.file_shape(a) == file_shape && is_neutral(tensors, arithmetic, b)) {
    return a;
  }

  std::array operands = {a, b};
  for (Ref& operand : operands) {
    operand =
        with_rank(tensors, is_fixed(tensors, operand) ? tensors.folded(operand) : operand, file_shape.rank());
  }
  const Ref like = operands[operands[0]->batched ? 0 : 1];
  for (Ref& operand : operands) {
    if (operand->batched && operand->place != like->place) {
      throw MixesExamples();
    }
    operand = for_one_example(tensors, operand, like->place);
  }
  const Shape shape = broadcast_together(operands[0]->shape, operands[1]->shape);
  const Ref lead = operands[weight_of(operands[0]) < weight_of(operands[1]) ? 1 : 0];
  const Layout layout = grown(lead->layout, shape);
  const auto part_of = [&](Ref x) { return Part{x->shape, tensors.examples(x)}; };
  auto [whole, first, second] =
      aligned_shapes(layout, tensors.examples(like), {part_of(operands[0]), part_of(operands[1])},
                     tensors.present_shape(lead));

  Op op = Binary{arithmetic};
  if (first == whole && second.elements() == whole.channels() && second.channels() == whole.channels() &&
      !operands[1]->batched) {
    second = {whole.channels()};
    op = arithmetic == Arithmetic::kAdd ? Op(BiasAdd{}) : op;
    use.part = arithmetic == Arithmetic::kAdd && use.part == Variable::Part::kWeights ? Variable::Part::kBias
                                                                                      : use.part;
  } else if (first == second && arithmetic == Arithmetic::kAdd) {
    op = Add{};
  }
  const Value left = tensors.value_of(operands[0], layout.without(unit_axes(operands[0]->shape)), first, use);
  const Value right =
      tensors.value_of(operands[1], layout.without(unit_axes(operands[1]->shape)), second, use);
  return tensors.computed(tensors.builder().apply(op, {left, right}), layout, like);
}

Ref expanded(Tensors& tensors, Ref x, const Shape& file_shape) {
  std::vector<int64_t> sizes = broadcast_together(tensors.file_shape(x), file_shape).sizes();
  if (x->constant) {
    const Shape shape(sizes);
    tensors.reserve_numbers(shape.elements());
    const Ref zeros = tensors.constant(shape, std::vector<double>(shape.elements()));
    return fold(tensors, {x, zeros}, x->type, [](auto a) { return a[0]; });
  }
  x = with_rank(tensors, x, static_cast<int>(sizes.size()));
  if (x->place) {
    sizes[x->place->axis] /= tensors.file_batch();
  }
  if (x->shape.sizes() == sizes) {
    return x;
  }
  const Layout layout = grown(x->layout, Shape(sizes));
  const Part part{x->shape, tensors.examples(x)};
  const auto [whole, own, same] = aligned_shapes(layout, part.examples, {part, part}, {});
  return tensors.computed(tensors.builder().apply(Broadcast{whole}, {tensors.value_of(x, x->layout, own)}),
                          layout, x);
}

Axes reduced_axes(const Call& call) {
  Axes axes = axes_of(call.integers(1, "axes"), call.input(0)->rank());
  if (axes.empty() && call.integer("noop_with_empty_axes", 0) == 0) {
    axes.resize(call.input(0)->rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::ranges::sort(axes);
  return axes;
}

Ref reduced(Tensors& tensors, Reduce::Kind kind, Ref x, const Axes& axes) {
  if (x->constant) {
    return fold_axes(tensors, x, axes, [&](auto terms) {
      const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
      return kind == Reduce::Kind::kMax   ? std::ranges::max(terms)
             : kind == Reduce::Kind::kSum ? sum
                                          : sum / static_cast<double>(terms.size());
    });
  }
  const auto [value, summed] = to_reduce(tensors, x, axes);
  const Value result =
      summed.empty() ? value : tensors.builder().apply(Reduce{.kind = kind, .axes = summed}, {value});
  return tensors.computed(result, x->layout.without(axes), x);
}

Ref standardized(Tensors& tensors, Ref x, const Axes& axes, float epsilon) {
  const auto [value, summed] = to_reduce(tensors, x, axes);
  return tensors.computed(standardize(Expr(tensors.graph(), value), summed, epsilon).y.value(), x->layout, x);
}

}  // namespace cnnbench::models::onnx
