#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/onnx/rules.h"

// The formulas that exporters spell out. Each is matched backwards from its last node. The earlier nodes have
// been added to the graph by then, and are dropped from it if nothing else reads them.

namespace cnnbench::models::onnx {
namespace {

// Within the rounding of a float, or of a constant that someone typed with six digits.
bool is_near(double number, double expected) {
  return std::abs(number - expected) <= 2e-6 * std::abs(expected);
}

const Call* made_by(Ref x, std::string_view op) {
  return x != nullptr && x->origin != nullptr && x->origin->node.op == op ? x->origin : nullptr;
}

// A tensor and a single number that does not change its rank.
struct WithNumber {
  Ref x = nullptr;
  double number = 0;
};

WithNumber operands_of(const Call* call, bool commutes) {
  for (size_t index = 0; call != nullptr && index < (commutes ? 2U : 1U); ++index) {
    const Ref other = call->input(1 - index);
    const std::optional<double> number = single_number(call->tensors, other);
    if (number && other->rank() <= call->input(index)->rank()) {
      return {.x = call->input(index), .number = *number};
    }
  }
  return {};
}

// Null unless `sum` is a tensor plus that number.
Ref without_addend(Ref sum, double addend) {
  const WithNumber found = operands_of(made_by(sum, "Add"), true);
  return is_near(found.number, addend) ? found.x : nullptr;
}

// A tensor as another times a number, through one node, or else as itself times 1.
WithNumber unscaled(Ref x) {
  if (const WithNumber product = operands_of(made_by(x, "Mul"), true); product.x != nullptr) {
    return product;
  }
  const WithNumber quotient = operands_of(made_by(x, "Div"), false);
  return quotient.x != nullptr ? WithNumber{quotient.x, 1 / quotient.number} : WithNumber{x, 1};
}

// What some multiplications, in any order, multiply.
struct Product {
  double number = 1;
  Refs factors;

  // It does not look into `kept`.
  void take(Ref x, const Refs& kept, int depth) {
    const bool opens = depth > 0 && x->origin != nullptr && std::ranges::count(kept, x) == 0;
    if (!opens || !take(*x->origin, kept, depth - 1)) {
      factors.push_back(x);
    }
  }
  bool take(const Call& call, const Refs& kept, int depth) {
    const std::string& op = call.node.op;
    const WithNumber scaled =
        op == "Mul" || op == "Div" || op == "Pow" ? operands_of(&call, op == "Mul") : WithNumber();
    if (op == "Pow" && (scaled.number == 2 || scaled.number == 3)) {
      factors.insert(factors.end(), static_cast<size_t>(scaled.number), scaled.x);
    } else if (op != "Pow" && scaled.x != nullptr) {
      number *= op == "Mul" ? scaled.number : 1 / scaled.number;
      take(scaled.x, kept, depth);
    } else if (op == "Mul") {
      take(call.input(0), kept, depth);
      take(call.input(1), kept, depth);
    } else {
      return false;
    }
    return true;
  }
  bool is(double expected, const Refs& of) const {
    return is_near(number, expected) && std::ranges::is_permutation(factors, of);
  }
};

constexpr int kDeepestProduct = 3;

// An activation that is number * x * gate(x).
struct Gated {
  Ref x = nullptr;
  double number = 1;
  UnaryFunction function;
};

// x, if `sum` is x + 0.044715 x^3.
Ref argument_of_cubic(Ref sum) {
  const Call* add = made_by(sum, "Add");
  for (size_t index = 0; add != nullptr && index < 2; ++index) {
    const Ref x = add->input(index);
    Product cube;
    cube.take(add->input(1 - index), {x}, kDeepestProduct);
    if (cube.is(0.044715, {x, x, x})) {
      return x;
    }
  }
  return nullptr;
}

Gated activation_with(Ref gate) {
  if (const Call* sigmoid = made_by(gate, "Sigmoid")) {
    return {.x = sigmoid->input(0), .function = Silu{}};
  }
  if (const Call* hard = made_by(gate, "HardSigmoid");
      hard != nullptr && is_near(hard->real("alpha", 0), 1.0 / 6) && hard->real("beta", 0.5F) == 0.5F) {
    return {.x = hard->input(0), .function = HardSwish{}};
  }
  if (const Call* clip = made_by(gate, "Clip"); clip != nullptr && clip->has(1) && clip->has(2) &&
                                                clip->tensors.number(clip->input(1)) == 0 &&
                                                clip->tensors.number(clip->input(2)) == 6) {
    return {.x = without_addend(clip->input(0), 3), .number = 1.0 / 6, .function = HardSwish{}};
  }
  if (const Call* erf = made_by(without_addend(gate, 1), "Erf")) {
    const WithNumber argument = unscaled(erf->input(0));
    return {.x = is_near(argument.number, 1 / std::numbers::sqrt2) ? argument.x : nullptr,
            .number = 0.5,
            .function = Gelu{}};
  }
  if (const Call* tanh = made_by(without_addend(gate, 1), "Tanh")) {
    const WithNumber argument = unscaled(tanh->input(0));
    const bool suits = is_near(argument.number, std::sqrt(2 / std::numbers::pi));
    return {.x = suits ? argument_of_cubic(argument.x) : nullptr, .number = 0.5, .function = GeluTanh{}};
  }
  return {};
}

Ref fused_activation(const Call& call) {
  Product leaves;
  leaves.take(call, {}, kDeepestProduct);
  for (const Ref gate : leaves.factors) {
    const Gated activation = activation_with(gate);
    Product product;
    if (activation.x != nullptr && product.take(call, {activation.x, gate}, kDeepestProduct) &&
        product.is(activation.number, {activation.x, gate})) {
      return unary(call.tensors, Unary{activation.function}, activation.x);
    }
  }
  return nullptr;
}

// (x - mean) / sqrt(variance + epsilon)
struct Standardization {
  Ref x = nullptr;
  Axes axes;
  double epsilon = 0;
};

const Call* mean_with_axes(Ref mean) {
  const Call* call = made_by(mean, "ReduceMean");
  return call != nullptr && call->integer("keepdims", 1) != 0 ? call : nullptr;
}

Standardization centring(Ref centred) {
  const Call* difference = made_by(centred, "Sub");
  const Call* mean = difference != nullptr ? mean_with_axes(difference->input(1)) : nullptr;
  return mean != nullptr && mean->input(0) == difference->input(0)
             ? Standardization{.x = mean->input(0), .axes = reduced_axes(*mean)}
             : Standardization();
}

Standardization standardization(const Call* quotient) {
  const Call* root = quotient != nullptr ? made_by(quotient->input(1), "Sqrt") : nullptr;
  const WithNumber variance = operands_of(root != nullptr ? made_by(root->input(0), "Add") : nullptr, true);
  const Call* mean = mean_with_axes(variance.x);
  Product square;
  if (mean == nullptr || mean->input(0)->origin == nullptr || !square.take(*mean->input(0)->origin, {}, 0) ||
      !square.is(1, {square.factors[0], square.factors[0]})) {
    return {};
  }
  Standardization found = centring(quotient->input(0));
  const Standardization squared = centring(square.factors[0]);
  found.epsilon = variance.number;
  const bool agree = found.x != nullptr && found.x->batched && squared.x == found.x &&
                     squared.axes == found.axes && reduced_axes(*mean) == found.axes;
  return agree ? found : Standardization();
}

// Only where the axes are innermost already: a group norm's are not, and moving its data would cost more.
Ref layer_norm_of(Tensors& tensors, const Standardization& norm, Ref gamma, Ref beta) {
  if (norm.x == nullptr) {
    return nullptr;
  }
  const std::optional<Factors> walk = norm.x->layout.walk_for(norm.x->layout.with_innermost(norm.axes));
  const Shape columns = norm.x->layout.only(norm.axes).shape();
  const auto suits = [&](Ref x) {
    return !x->batched &&
           ((x->constant && x->rank() == 0) || with_rank(tensors, x, columns.rank())->shape == columns);
  };
  return walk && is_straight(*walk) && suits(gamma) && suits(beta)
             ? layer_normalized(tensors, norm.x, norm.axes, gamma, beta, static_cast<float>(norm.epsilon))
             : nullptr;
}

Ref fused_affine_norm(const Call& sum) {
  for (const size_t bias : {1, 0}) {
    const Call* product = made_by(sum.input(1 - bias), "Mul");
    for (size_t scale = 0; product != nullptr && scale < 2; ++scale) {
      const Standardization norm = standardization(made_by(product->input(1 - scale), "Div"));
      if (const Ref fused = layer_norm_of(sum.tensors, norm, product->input(scale), sum.input(bias))) {
        return fused;
      }
    }
  }
  return nullptr;
}

Ref fused_attention(const Call& call) {
  const Call* softmax = made_by(call.input(0), "Softmax");
  const int rank = call.input(0)->rank();
  if (softmax == nullptr || rank < 3 || axis_of(softmax->integer("axis", -1), rank) != rank - 1) {
    return nullptr;
  }
  const WithNumber scores = unscaled(softmax->input(0));
  const Call* product = made_by(scores.x, "MatMul");
  if (product == nullptr || product->input(0)->rank() != rank || product->input(1)->rank() != rank) {
    return nullptr;
  }
  const WithNumber queries = unscaled(product->input(0));
  const WithNumber keys = unscaled(product->input(1));
  return attended(call.tensors, queries.x, swapped_last_axes(call.tensors, keys.x), call.input(1),
                  scores.number * queries.number * keys.number);
}

}  // namespace

Ref fused_pattern(const Call& call) {
  const std::string& op = call.node.op;
  if (call.inputs.size() != 2 || !call.has(0) || !call.has(1) ||
      !(call.input(0)->batched || call.input(1)->batched)) {
    return nullptr;
  }
  if (op == "Div") {
    if (const Standardization norm = standardization(&call); norm.x != nullptr) {
      return layer_norm_of(call.tensors, norm, call.tensors.scalar(1), call.tensors.scalar(0));
    }
  }
  return op == "Mul" || op == "Div" ? fused_activation(call)
         : op == "Add"              ? fused_affine_norm(call)
         : op == "MatMul"           ? fused_attention(call)
                                    : nullptr;
}

}  // namespace cnnbench::models::onnx
