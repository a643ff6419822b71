#include <cmath>
#include <cstdint>
#include <span>
#include <string>

#include "base/text.h"
#include "engines/tensorflow/rules.h"

namespace cnnbench::engines::tensorflow {
namespace {

Output unsigned_constant(OpWriter& ops, uint64_t value) {
  return ops.constant(DataType::kUint64, {}, std::as_bytes(std::span(&value, 1)));
}

Output shifted_right(OpWriter& ops, Output z, uint64_t places) {
  return ops.add("RightShift", {z, unsigned_constant(ops, places)});
}

// Random(state).bits() of each element.
Output random_bits(OpWriter& ops, Output state) {
  const auto fold = [&](Output z, uint64_t places) {
    return ops.add("BitwiseXor", {z, shifted_right(ops, z, places)});
  };
  Output z = ops.add("AddV2", {state, unsigned_constant(ops, 0x9E3779B97F4A7C15)});
  z = ops.add("Mul", {fold(z, 30), unsigned_constant(ops, 0xBF58476D1CE4E5B9)});
  z = ops.add("Mul", {fold(z, 27), unsigned_constant(ops, 0x94D049BB133111EB)});
  return fold(z, 31);
}

// Dropout::Mask::factor() of each draw, in fp32.
Output mask_factors(OpWriter& ops, const MaskFeeds& feeds, const Shape& draws) {
  const auto bound = [&](int64_t value) {
    return ops.cast(ops.integer(value), DataType::kInt32, DataType::kInt64);
  };
  const Output range = ops.add("Range", {bound(0), bound(draws.elements()), bound(1)});
  const Output numbers = ops.cast(ops.reshape(range, draws), DataType::kInt64, DataType::kUint64);
  const Output forked = random_bits(ops, ops.add("BitwiseXor", {random_bits(ops, numbers), feeds.state}));
  const Output top_bits =
      ops.cast(shifted_right(ops, random_bits(ops, forked), 40), DataType::kUint64, DataType::kFloat);
  const Output kept = ops.add("Less", {top_bits, ops.add("Mul", {feeds.keep, ops.scalar(0x1p24F)})});
  return ops.add("RealDiv", {ops.add("Cast", {kept}, {{"DstT", DataType::kFloat}}), feeds.keep});
}

// Its outputs are each row's loss, and the gradient of that. Both are arbitrary where the label is -1.
Output cross_entropy(float smoothing, const Node& node, Lowering& to) {
  return to.remembered(
      formatted("cross entropy of {} {} {}", node.inputs[0].id, node.inputs[1].id, smoothing), [&] {
        OpWriter& ops = to.ops;
        const Shape& shape = to.graph.shape(node.inputs[0]);
        const Output logits = ops.reshape(to.plain(node.inputs[0]), {shape.rows(), shape.channels()});
        const Output labels =
            ops.add("Maximum", {ops.reshape(to.plain(node.inputs[1]), {shape.rows()}), ops.integer(0)});
        if (smoothing == 0) {
          return ops.add("SparseSoftmaxCrossEntropyWithLogits", {logits, labels});
        }
        const float spread = smoothing / static_cast<float>(shape.channels());
        const Output targets = ops.add("OneHot", {labels, ops.integer(shape.channels()),
                                                  ops.scalar(1 - smoothing + spread), ops.scalar(spread)});
        return ops.add("SoftmaxCrossEntropyWithLogits", {logits, targets});
      });
}

// `values` where the label is not -1, and else 0. The labels take the shape `rows`.
Output where_labelled(Output values, const Shape& rows, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  const Output labelled =
      ops.add("GreaterEqual", {ops.reshape(to.plain(node.inputs[1]), rows), ops.integer(0)});
  return ops.add("SelectV2", {labelled, values, ops.scalar(0)});
}

// One element of AdamW's rate.
Output part_of_rate(int element, const Node& node, Lowering& to) {
  const Output parts = to.remembered(formatted("parts of {}", node.inputs[2].id), [&] {
    return to.ops.add("Unpack", {to.plain(node.inputs[2])}, {{"num", int64_t{3}}});
  });
  return {.operation = parts.operation, .index = element};
}

Output gradient_to_apply(const Optimizer& optimizer, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  Output gradient = to.plain(node.inputs[1]);
  if (to.divides()) {
    const Value divisor = node.inputs[3];
    const Output factor = to.remembered(formatted("1 / {}", divisor.id),
                                        [&] { return ops.add("Reciprocal", {to.plain(divisor)}); });
    gradient = ops.add("Mul", {gradient, factor});
  }
  if (optimizer.weight_decay != 0) {
    const Output decay = ops.add("Mul", {to.plain(node.inputs[0]), ops.scalar(optimizer.weight_decay)});
    gradient = ops.add("AddN", {std::vector{decay, gradient}});
  }
  if (optimizer.clip) {
    gradient = ops.add("Minimum", {gradient, ops.scalar(*optimizer.clip)});
    gradient = ops.add("Maximum", {gradient, ops.scalar(-*optimizer.clip)});
  }
  return gradient;
}

TF_Operation* apply_gradient(const Optimizer& optimizer, Output gradient, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  const DeviceVariable& variable = to.device_variable(node.inputs[0]);
  const bool is_adamw = optimizer.kind == OptimizerKind::kAdamW;
  const Output rate = is_adamw ? part_of_rate(AdamRate::kCorrectedRate, node, to) : to.plain(node.inputs[2]);
  const auto slot = [&](size_t index) { return to.device_variable(node.inputs[4 + index]).handle; };
  const auto apply = [&](const char* name, const std::vector<Argument>& arguments,
                         const Attributes& attributes = {}) {
    const std::string type = std::string(variable.is_resource ? "ResourceApply" : "Apply") + name;
    return ops.add(type.c_str(), arguments, attributes, to.readers(node.inputs[0])).operation;
  };
  switch (optimizer.kind) {
    case OptimizerKind::kMomentum:
      return apply("Momentum", {variable.handle, slot(0), rate, gradient, ops.scalar(optimizer.momentum)},
                   {{"use_nesterov", true}});
    case OptimizerKind::kRmsProp:
      return apply("RMSProp", {variable.handle, slot(0), slot(1), rate, ops.scalar(optimizer.square_decay),
                               ops.scalar(optimizer.momentum), ops.scalar(optimizer.epsilon), gradient});
    case OptimizerKind::kAdam:
    case OptimizerKind::kAdamW: {
      Output epsilon = ops.scalar(optimizer.epsilon);
      if (is_adamw) {
        epsilon = ops.add("Mul", {epsilon, part_of_rate(AdamRate::kEpsilonFactor, node, to)});
      }
      const Output no_power = ops.scalar(0);  // the rate has its correction already
      return apply("Adam",
                   {variable.handle, slot(0), slot(1), no_power, no_power, rate,
                    ops.scalar(optimizer.momentum), ops.scalar(optimizer.square_decay), epsilon, gradient});
    }
    case OptimizerKind::kSgd:
      break;
  }
  return apply("GradientDescent", {variable.handle, rate, gradient});
}

}  // namespace

// Where the original has RandomUniform, this draws the numbers of base/random.h with TensorFlow's integer
// ops, so that every engine drops the same elements.

void lower(const Dropout& op, const Node& node, Lowering& to) {
  const Shape& shape = to.graph.shape(node.inputs[0]);
  const Form form = to.activations_form(node.inputs[0]);
  const Output factors = to.remembered(formatted("mask {}", op.layer), [&] {
    Integers draws = shape.sizes();
    if (op.whole_examples) {
      draws.assign(draws.size(), 1);
      draws[0] = shape[0];
    }
    const MaskFeeds feeds{.op = op,
                          .seed = node.inputs[1],
                          .state = to.ops.placeholder(DataType::kUint64, {}),
                          .keep = to.ops.placeholder(DataType::kFloat, {})};
    to.add_mask_feeds(feeds);
    return to.convert({.output = mask_factors(to.ops, feeds, Shape(draws))}, form);
  });
  to.define(node.outputs[0], to.ops.add("Mul", {to.activations(node.inputs[0]), factors}), form);
}

void lower(const SoftmaxCrossEntropy& op, const Node& node, Lowering& to) {
  const Output losses = where_labelled(cross_entropy(op.smoothing, node, to),
                                       {to.graph.shape(node.inputs[0]).rows()}, node, to);
  to.bind(node.outputs[0], to.ops.add("Mean", {losses, to.ops.integers({0})}));
}

void lower(const SoftmaxCrossEntropyGradient& op, const Node& node, Lowering& to) {
  const Shape& shape = to.graph.shape(node.inputs[0]);
  const Output weight =
      to.ops.add("RealDiv", {to.plain(node.inputs[2]), to.ops.scalar(static_cast<float>(shape.rows()))});
  const Output each{.operation = cross_entropy(op.smoothing, node, to).operation, .index = 1};
  const Output gradient = where_labelled(to.ops.add("Mul", {weight, each}), {shape.rows(), 1}, node, to);
  to.bind(node.outputs[0], to.ops.reshape(gradient, shape));
}

void lower(const L2Penalty& op, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  const bool joins = to.options.single_l2_loss && node.inputs.size() > 1;
  std::vector<Output> parts;
  parts.reserve(node.inputs.size());
  for (const Value weights : node.inputs) {
    parts.push_back(joins ? ops.reshape(to.plain(weights), {-1}) : ops.add("L2Loss", {to.plain(weights)}));
  }
  if (parts.empty()) {
    parts.push_back(ops.scalar(0));
  }
  const Output sum =
      joins ? ops.add("L2Loss", {ops.add("ConcatV2", {parts, ops.integer(0)})}) : ops.add("AddN", {parts});
  to.bind(node.outputs[0], ops.add("Mul", {sum, ops.scalar(op.weight_decay)}));
}

// MulNoNan gives 0 for a factor of 0, even where the old sum has overflowed.
void lower(const Accumulate& /*op*/, const Node& node, Lowering& to) {
  const Output keep = to.ops.add("Abs", {to.ops.add("Sign", {to.plain(node.inputs[2])})});
  const Output kept = to.ops.add("MulNoNan", {to.plain(node.inputs[0]), keep});
  to.assign(node.inputs[0], to.ops.add("AddV2", {kept, to.plain(node.inputs[1])}));
}

void lower(const CheckFinite& /*op*/, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  const auto all_of = [&](Output flags) {
    return ops.add("All", {ops.reshape(flags, {-1}), ops.integer(0)});
  };
  std::vector<Output> verdicts;
  verdicts.reserve(node.inputs.size());
  for (const Value input : node.inputs) {
    verdicts.push_back(all_of(ops.add("IsFinite", {to.plain(input)})));
  }
  to.bind(node.outputs[0],
          ops.add("SelectV2", {all_of(ops.add("Pack", {verdicts})), ops.scalar(0), ops.scalar(NAN)}));
}

void lower(const AdamRate& op, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  const auto rest_of = [&](Value power) { return ops.add("Sub", {ops.scalar(1), to.plain(power)}); };
  const Output plain_rate = to.plain(node.inputs[0]);
  const Output root = ops.add("Sqrt", {rest_of(node.inputs[2])});
  const Output scaled = ops.add("Mul", {plain_rate, root});
  const Output rate = ops.add("RealDiv", {scaled, rest_of(node.inputs[1])});
  to.bind(node.outputs[0], op.for_adamw ? ops.add("Pack", {std::vector{rate, plain_rate, root}}) : rate);
  const auto advance = [&](Value power, float beta) {
    to.assign(power, ops.add("Mul", {to.plain(power), ops.scalar(beta)}, {}, {rate.operation}));
  };
  advance(node.inputs[1], op.beta1);
  advance(node.inputs[2], op.beta2);
}

void lower(const Update& op, const Node& node, Lowering& to) {
  const Value variable = node.inputs[0];
  Output gradient = gradient_to_apply(op.optimizer, node, to);
  if (op.optimizer.decoupled_decay != 0) {
    OpWriter& ops = to.ops;
    const Output share = ops.add(
        "Mul", {part_of_rate(AdamRate::kPlainRate, node, to), ops.scalar(op.optimizer.decoupled_decay)});
    const Output weights = to.plain(variable);
    to.assign(variable, ops.add("Sub", {weights, ops.add("Mul", {weights, share})}));
    // The step has to wait for the decay.
    gradient = ops.add("Identity", {gradient}, {}, {to.plain(variable).operation});
  }
  to.note_write(variable, apply_gradient(op.optimizer, gradient, node, to));
  if (op.optimizer.bf16_weights) {
    const DataType narrow = to.weights_form().type == DataType::kHalf ? DataType::kHalf : DataType::kBfloat16;
    const Output rounded = to.ops.cast(to.plain(variable), DataType::kFloat, narrow);
    to.assign(variable, to.ops.cast(rounded, narrow, DataType::kFloat));
  }
}

}  // namespace cnnbench::engines::tensorflow
