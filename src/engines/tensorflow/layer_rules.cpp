#include <cmath>
#include <variant>

#include "base/text.h"
#include "engines/tensorflow/rules.h"

namespace cnnbench::engines::tensorflow {
namespace {

bool is_zeros(Value value, const Lowering& to) {
  const Node* node = to.producer(value);
  const Fill* fill = node == nullptr ? nullptr : std::get_if<Fill>(&node->op);
  return fill != nullptr && fill->value == 0;
}

int64_t channel_axis(const Shape& shape, Form form) { return form.channels_first ? 1 : shape.rank() - 1; }

Form flattening_form(DataFormat format, const Lowering& to) {
  return {.type = to.weights_form().type, .channels_first = format == DataFormat::kNchw};
}

// The outputs of FusedBatchNormV3.
constexpr int kBatchMean = 1;
constexpr int kUnbiasedVariance = 2;
constexpr int kFirstReserve = 3;

Output output_of(Output first, int index) { return {.operation = first.operation, .index = index}; }

// TensorFlow's norms take only images, so any other tensor passes as images of one pixel.
Output as_pixels(Lowering& to, Value x, Form form) {
  const Shape& shape = to.graph.shape(x);
  const Output held = to.as(x, form);
  return shape.rank() == 4 ? held : to.ops.reshape(held, {shape.rows(), 1, 1, shape.channels()});
}

void define_from_pixels(Lowering& to, Value y, Output pixels, Form form) {
  const Shape& shape = to.graph.shape(y);
  to.define(y, shape.rank() == 4 ? pixels : to.ops.reshape(pixels, shape), form);
}

Output fused_batch_norm(const Node& node, Lowering& to, float epsilon, bool training) {
  const Form form = to.activations_form(node.inputs[0]);
  const auto statistic = [&](size_t input) {
    return training ? to.ops.constant(DataType::kFloat, {0}, {}) : to.plain(node.inputs[input]);
  };
  const Output y = to.ops.add("FusedBatchNormV3",
                              {as_pixels(to, node.inputs[0], form), to.plain(node.inputs[1]),
                               to.plain(node.inputs[2]), statistic(3), statistic(4)},
                              {{"epsilon", epsilon}, {"is_training", training}, layout_attribute(form)});
  define_from_pixels(to, node.outputs[0], y, form);
  return y;
}

// LRN has kernels for neither NCHW nor bf16.
Form response_form(const Lowering& to) {
  return to.weights_form().type == DataType::kBfloat16 ? Form() : to.weights_form();
}

Attributes response_attributes(const LocalResponseNorm& norm) {
  return {{"depth_radius", norm.radius}, {"bias", 1.0F}, {"alpha", norm.alpha}, {"beta", 0.75F}};
}

Output response_norm(const LocalResponseNorm& norm, Value x, Lowering& to) {
  return to.remembered(formatted("LRN of {} {} {}", x.id, norm.radius, norm.alpha), [&] {
    return to.ops.add("LRN", {as_pixels(to, x, response_form(to))}, response_attributes(norm));
  });
}

}  // namespace

void lower(const Fill& op, const Node& node, Lowering& to) {
  to.bind(node.outputs[0], to.ops.add("Fill", {to.ops.integers(op.shape.sizes()), to.ops.scalar(op.value)}));
}

void lower(const Copy& /*op*/, const Node& node, Lowering& to) {
  const Held x = to.held(node.inputs[0]);
  to.define(node.outputs[0], to.ops.add("Identity", {x.output}), x.form);
}

void lower(const Add& /*op*/, const Node& node, Lowering& to) {
  const Form form = to.common_form(node.inputs);
  const std::vector<Output> terms = {to.as(node.inputs[0], form), to.as(node.inputs[1], form)};
  to.define(node.outputs[0],
            node.phase == Phase::kBackward ? to.ops.add("AddN", {terms})
                                           : to.ops.add("AddV2", {terms[0], terms[1]}),
            form);
}

void lower(const BiasAdd& /*op*/, const Node& node, Lowering& to) {
  const Value x = node.inputs[0];
  const Form form = to.activations_form(x);
  Output y = to.ops.add("BiasAdd", {to.activations(x), to.weights(node.inputs[1])}, {layout_attribute(form)});
  // The original's idle Reshape keeps Grappler from fusing the ReLU into the convolution.
  if (const Shape& shape = to.graph.shape(x); shape.rank() == 4) {
    y = to.ops.reshape(y, Shape(in_layout(shape.sizes(), form)));
  }
  to.define(node.outputs[0], y, form);
}

void lower(const SumRows& /*op*/, const Node& node, Lowering& to) {
  const Value dy = node.inputs[0];
  to.define(node.outputs[0],
            to.ops.add("BiasAddGrad", {to.activations(dy)}, {layout_attribute(to.activations_form(dy))}),
            to.weights_form());
}

void lower(const Relu& op, const Node& node, Lowering& to) {
  const Held x = to.held(node.inputs[0]);
  Output y = to.ops.add(op.cap == 6 ? "Relu6" : "Relu", {x.output});
  if (op.cap != 6 && std::isfinite(op.cap)) {
    y = to.ops.add("Minimum", {y, to.ops.scalar(op.cap, x.form.type)});
  }
  to.define(node.outputs[0], y, x.form);
}

void lower(const ReluGradient& op, const Node& node, Lowering& to) {
  const float cap = op.relu.cap;
  const Form form = to.common_form(node.inputs);
  const Output y = to.as(node.inputs[1], form);
  Output dx = to.ops.add(cap == 6 ? "Relu6Grad" : "ReluGrad", {to.as(node.inputs[0], form), y});
  if (cap != 6 && std::isfinite(cap)) {
    dx = to.ops.add("ReluGrad", {dx, to.ops.add("Sub", {to.ops.scalar(cap, form.type), y})});
  }
  to.define(node.outputs[0], dx, form);
}

void lower(const Concat& /*op*/, const Node& node, Lowering& to) {
  const Form form = to.common_form(node.inputs);
  const Shape& shape = to.graph.shape(node.outputs[0]);
  const int64_t axis = channel_axis(shape, form);
  // The shortcut of a CIFAR ResNet.
  if (node.inputs.size() == 3 && is_zeros(node.inputs[0], to) && is_zeros(node.inputs[2], to)) {
    Integers paddings(2 * shape.sizes().size());
    paddings[2 * axis] = to.graph.shape(node.inputs[0]).channels();
    paddings[2 * axis + 1] = to.graph.shape(node.inputs[2]).channels();
    to.define(node.outputs[0],
              to.ops.add("Pad", {to.as(node.inputs[1], form), to.ops.integers(paddings, {shape.rank(), 2})}),
              form);
    return;
  }
  std::vector<Output> parts;
  parts.reserve(node.inputs.size());
  for (const Value input : node.inputs) {
    parts.push_back(to.as(input, form));
  }
  to.define(node.outputs[0],
            parts.size() == 1 ? parts[0] : to.ops.add("ConcatV2", {parts, to.ops.integer(axis)}), form);
}

void lower(const SliceChannels& op, const Node& node, Lowering& to) {
  const Held x = to.held(node.inputs[0]);
  const Shape& shape = to.graph.shape(node.outputs[0]);
  Integers begin(shape.sizes().size());
  begin[channel_axis(shape, x.form)] = op.channels.begin;
  to.define(node.outputs[0],
            to.ops.add("Slice",
                       {x.output, to.ops.integers(begin), to.ops.integers(in_layout(shape.sizes(), x.form))}),
            x.form);
}

void lower(const MatMul& op, const Node& node, Lowering& to) {
  to.define(node.outputs[0],
            to.ops.add("MatMul", {to.weights(node.inputs[0]), to.weights(node.inputs[1])},
                       {{"transpose_a", op.transpose_a}, {"transpose_b", op.transpose_b}}),
            to.weights_form());
}

void lower(const Flatten& op, const Node& node, Lowering& to) {
  const Output x = to.as(node.inputs[0], flattening_form(op.format, to));
  to.define(node.outputs[0], to.ops.reshape(x, to.graph.shape(node.outputs[0])), to.weights_form());
}

void lower(const Unflatten& op, const Node& node, Lowering& to) {
  const Form form = flattening_form(op.format, to);
  const Output images = to.ops.reshape(to.weights(node.inputs[0]), Shape(in_layout(op.images.sizes(), form)));
  const Form wanted = to.activations_form(node.outputs[0]);
  to.define(node.outputs[0], to.convert({.output = images, .form = form}, wanted), wanted);
}

void lower(const SpatialMean& /*op*/, const Node& node, Lowering& to) {
  const Value x = node.inputs[0];
  const Output axes =
      to.ops.integers(to.activations_form(x).channels_first ? Integers{2, 3} : Integers{1, 2});
  to.define(node.outputs[0], to.ops.add("Mean", {to.activations(x), axes}), to.weights_form());
}

void lower(const SpatialMeanGradient& op, const Node& node, Lowering& to) {
  const Shape& x = op.images;
  const Form form = to.activations_form(node.outputs[0]);
  const Output dy = to.ops.reshape(to.weights(node.inputs[0]), Shape(in_layout({x[0], 1, 1, x[3]}, form)));
  const Output spread = to.ops.add("Tile", {dy, to.ops.integers(in_layout({1, x[1], x[2], 1}, form))});
  to.define(node.outputs[0],
            to.ops.add("RealDiv", {spread, to.ops.scalar(static_cast<float>(x[1] * x[2]), form.type)}), form);
}

void lower(const BatchNorm& op, const Node& node, Lowering& to) {
  const Output y = fused_batch_norm(node, to, op.epsilon, /*training=*/true);
  const UpdateMovingStatistics statistics{.samples = to.graph.shape(node.inputs[0]).rows()};
  const Output to_biased = to.ops.scalar(static_cast<float>(1 / statistics.variance_factor()));
  to.bind(node.outputs[1], output_of(y, kBatchMean));
  to.bind(node.outputs[2], to.ops.add("Mul", {output_of(y, kUnbiasedVariance), to_biased}));
}

void lower(const Normalize& op, const Node& node, Lowering& to) {
  fused_batch_norm(node, to, op.epsilon, /*training=*/false);
}

void lower(const BatchNormGradient& op, const Node& node, Lowering& to) {
  const Form form = to.activations_form(node.inputs[0]);
  const Output norm = to.plain(node.inputs[4]);  // the mean, and so an output of the forward op
  const Output dx = to.ops.add("FusedBatchNormGradV3",
                               {as_pixels(to, node.inputs[0], form), as_pixels(to, node.inputs[1], form),
                                to.plain(node.inputs[2]), output_of(norm, kFirstReserve),
                                output_of(norm, kFirstReserve + 1), output_of(norm, kFirstReserve + 2)},
                               {{"epsilon", op.epsilon}, {"is_training", true}, layout_attribute(form)});
  define_from_pixels(to, node.outputs[0], dx, form);
  to.bind(node.outputs[1], output_of(dx, 1));
  to.bind(node.outputs[2], output_of(dx, 2));
}

void lower(const UpdateMovingStatistics& op, const Node& node, Lowering& to) {
  const Output norm = to.plain(node.inputs[2]);
  const Output share = to.ops.scalar(1 - op.decay);
  for (const int statistic : {kBatchMean, kUnbiasedVariance}) {
    const Value moving = node.inputs[statistic - kBatchMean];
    const Output gap = to.ops.add("Sub", {to.plain(moving), output_of(norm, statistic)});
    const DeviceVariable& stored = to.device_variable(moving);
    const Output write = to.ops.add(stored.is_resource ? "AssignSubVariableOp" : "AssignSub",
                                    {stored.handle, to.ops.add("Mul", {gap, share})});
    to.note_write(moving, write.operation);
  }
}

void lower(const LocalResponseNorm& op, const Node& node, Lowering& to) {
  define_from_pixels(to, node.outputs[0], response_norm(op, node.inputs[0], to), response_form(to));
}

void lower(const LocalResponseNormGradient& op, const Node& node, Lowering& to) {
  const Form form = response_form(to);
  const Value x = node.inputs[1];
  const Output dx = to.ops.add(
      "LRNGrad", {as_pixels(to, node.inputs[0], form), as_pixels(to, x, form), response_norm(op.norm, x, to)},
      response_attributes(op.norm));
  define_from_pixels(to, node.outputs[0], dx, form);
}

}  // namespace cnnbench::engines::tensorflow
