#include <algorithm>
#include <limits>

#include "base/text.h"
#include "engines/onednn_faults.h"
#include "engines/tensorflow/rules.h"

namespace cnnbench::engines::tensorflow {
namespace {

bool pads_as_same(const WindowAxis& axis) {
  return axis == make_window_axis(axis.input, axis.size, axis.stride, Padding::kSame);
}

bool has_no_padding(const WindowAxis& axis) { return axis.pad_before == 0 && axis.pad_after == 0; }

// A window over some images, as TensorFlow takes it. Padding that is neither SAME nor VALID becomes a frame
// around the images, in an op of its own.
class Sliding {
 public:
  // With `always_framed`, TensorFlow is left no padding to add.
  Sliding(Lowering& to, const Window& window, const Shape& images, Form form, bool always_framed = false)
      : to_(to), window_(window), images_(images), form_(form) {
    const bool unpadded = has_no_padding(window.rows) && has_no_padding(window.columns);
    same_ = !always_framed && pads_as_same(window.rows) && pads_as_same(window.columns) &&
            (!unpadded || window.cells() == 1);
    if (!same_) {
      before_ = in_layout({0, window.rows.pad_before, window.columns.pad_before, 0}, form);
      after_ = in_layout({0, window.rows.pad_after, window.columns.pad_after, 0}, form);
    }
  }

  bool is_framed() const { return before_ != Integers(4) || after_ != Integers(4); }

  Attributes convolution() const {
    Attributes attributes = {
        {"strides", in_layout({1, window_.rows.stride, window_.columns.stride, 1}, form_)},
        {"padding", same_ ? "SAME" : "VALID"},
        layout_attribute(form_)};
    if (window_.is_dilated()) {
      attributes.emplace_back("dilations",
                              in_layout({1, window_.rows.dilation, window_.columns.dilation, 1}, form_));
    }
    return attributes;
  }

  Attributes pool() const {
    Attributes attributes = convolution();
    attributes.emplace_back("ksize", in_layout({1, window_.rows.size, window_.columns.size, 1}, form_));
    return attributes;
  }

  Output framed_shape() const { return to_.ops.integers(framed_sizes()); }

  Output frame(Value x, float filling = 0) const {
    const std::string key =
        formatted("{} in {} {} of {}", x.id, Shape(before_).to_string(), Shape(after_).to_string(), filling);
    return to_.remembered(key, [&] { return grow(to_.as(x, form_), sizes(), 1, filling); });
  }

  Output unframe(Output framed) const { return grow(framed, framed_sizes(), -1, 0); }

 private:
  Integers sizes() const { return in_layout(images_.sizes(), form_); }

  Integers framed_sizes() const {
    Integers framed = sizes();
    for (size_t axis = 0; axis < framed.size(); ++axis) {
      framed[axis] += before_[axis] + after_[axis];
    }
    return framed;
  }

  // By `sign` times the frame. A side that grows by less than 0 is cut.
  Output grow(Output x, Integers size, int64_t sign, float filling) const {
    Integers paddings;
    Integers begin;
    bool cuts = false;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const int64_t before = sign * before_[axis];
      const int64_t after = sign * after_[axis];
      paddings.insert(paddings.end(), {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)});
      begin.push_back(std::max<int64_t>(-before, 0));
      size[axis] += before + after;
      cuts |= before < 0 || after < 0;
    }
    OpWriter& ops = to_.ops;
    if (paddings != Integers(8)) {
      const Output amounts = ops.integers(paddings, {4, 2});
      x = filling == 0 ? ops.add("Pad", {x, amounts})
                       : ops.add("PadV2", {x, amounts, ops.scalar(filling, form_.type)});
    }
    return cuts ? ops.add("Slice", {x, ops.integers(begin), ops.integers(size)}) : x;
  }

  Lowering& to_;
  Window window_;
  Shape images_;
  Form form_;
  bool same_ = false;
  Integers before_ = Integers(4);
  Integers after_ = Integers(4);
};

// On a CPU TensorFlow may hand a convolution to oneDNN, which needs an image that is at least as large as the
// window and the stride. A frame of zeros makes it so, and changes no result.
template <typename Geometry>
Sliding sliding_of(const Geometry& geometry, Form form, Lowering& to) {
  Window window = geometry.window;
  const bool too_small = !to.on_gpu && (window_exceeds_image(window) || stride_exceeds_image(window));
  if (too_small) {
    for (WindowAxis* axis : {&window.rows, &window.columns}) {
      axis->pad_after = std::max(axis->pad_after, axis->stride - axis->input - axis->pad_before);
    }
  }
  // With one input channel and unequal strides, oneDNN 3.5 gets a single column of outputs wrong.
  WindowAxis& columns = window.columns;
  const bool one_column = !to.on_gpu && columns.output() == 1 && columns.stride != window.rows.stride;
  if (one_column) {
    columns.stride = 1;
    columns.pad_after = columns.span() - columns.input - columns.pad_before;
  }
  return {to, window, geometry.input_shape(), form, too_small || one_column};
}

template <typename Geometry>
void lower_convolution(const char* type, const Geometry& geometry, const Node& node, Lowering& to) {
  const Form form = to.activations_form(node.inputs[0]);
  const Sliding sliding = sliding_of(geometry, form, to);
  to.define(
      node.outputs[0],
      to.ops.add(type, {sliding.frame(node.inputs[0]), to.weights(node.inputs[1])}, sliding.convolution()),
      form);
}

template <typename Geometry>
void lower_input_gradient(const char* type, const Geometry& geometry, const Node& node, Lowering& to) {
  const Form form = to.activations_form(node.inputs[0]);
  const Sliding sliding = sliding_of(geometry, form, to);
  const Output dx =
      to.ops.add(type, {sliding.framed_shape(), to.weights(node.inputs[1]), to.activations(node.inputs[0])},
                 sliding.convolution());
  to.define(node.outputs[0], sliding.unframe(dx), form);
}

void define_weight_gradient(const char* type, Output x, const Shape& kernel, const Attributes& attributes,
                            const Node& node, Lowering& to) {
  const Output shape = to.ops.integers(kernel.sizes());
  to.define(node.outputs[0], to.ops.add(type, {x, shape, to.activations(node.inputs[1])}, attributes),
            to.weights_form());
}

template <typename Geometry>
void lower_weight_gradient(const char* type, const Geometry& geometry, const Node& node, Lowering& to) {
  const Sliding sliding = sliding_of(geometry, to.activations_form(node.inputs[0]), to);
  define_weight_gradient(type, sliding.frame(node.inputs[0]), geometry.kernel_shape(), sliding.convolution(),
                         node, to);
}

// Of a 1x1 window, as one of stride 1 over the pixels that it meets.
void lower_gathered_weight_gradient(const char* type, const ConvGeometry& geometry, const Node& node,
                                    Lowering& to) {
  const Form form = to.activations_form(node.inputs[0]);
  const auto& [rows, columns] = geometry.window;
  const Output pixels =
      to.ops.add("StridedSlice", {to.activations(node.inputs[0]), to.ops.integers(Integers(4)),
                                  to.ops.integers(in_layout(geometry.input_shape().sizes(), form)),
                                  to.ops.integers(in_layout({1, rows.stride, columns.stride, 1}, form))});
  define_weight_gradient(type, pixels, geometry.kernel_shape(),
                         {{"strides", Integers(4, 1)}, {"padding", "VALID"}, layout_attribute(form)}, node,
                         to);
}

// AvgPool counts a frame's cells, and our mean does not. A frame under a window of one cell gives 0 either
// way.
Output correct_for_frame(Output y, const Sliding& sliding, const Window& window, Form form, Lowering& to) {
  if (!sliding.is_framed() || window.cells() == 1) {
    return y;
  }
  std::vector<float> factors;
  for (int64_t row = 0; row < window.rows.output(); ++row) {
    for (int64_t column = 0; column < window.columns.output(); ++column) {
      const int64_t real = window.rows.taps(row).size() * window.columns.taps(column).size();
      factors.push_back(static_cast<float>(window.cells()) / static_cast<float>(std::max<int64_t>(real, 1)));
    }
  }
  const Shape shape(in_layout(window.output_shape(1, 1).sizes(), form));
  const Output constant = to.ops.constant(DataType::kFloat, shape, std::as_bytes(std::span(factors)));
  return to.ops.add("Mul", {y, to.ops.cast(constant, DataType::kFloat, form.type)});
}

// TensorFlow's depthwise kernels take only equal strides. Returns whether the node is lowered.
bool lowered_for_unequal_strides(const DepthwiseGeometry& geometry, ConvResult result, const Node& node,
                                 Lowering& to) {
  const auto& [batch, channels, window] = geometry;
  if (window.rows.stride == window.columns.stride) {
    return false;
  }
  lower_by_patches({.batch = batch,
                    .in_channels = channels,
                    .out_channels = channels,
                    .groups = channels,
                    .window = window},
                   result, node, to);
  return true;
}

constexpr float kNeverTheMaximum = -std::numeric_limits<float>::infinity();

}  // namespace

void lower(const Conv& op, const Node& node, Lowering& to) {
  lower_convolution("Conv2D", op.geometry, node, to);
}

void lower(const ConvInputGradient& op, const Node& node, Lowering& to) {
  lower_input_gradient("Conv2DBackpropInput", op.geometry, node, to);
}

void lower(const ConvWeightGradient& op, const Node& node, Lowering& to) {
  constexpr const char* kType = "Conv2DBackpropFilter";
  if (!to.on_gpu && overruns_onednn_gather(op.geometry)) {
    lower_gathered_weight_gradient(kType, op.geometry, node, to);
  } else {
    lower_weight_gradient(kType, op.geometry, node, to);
  }
}

void lower(const DepthwiseConv& op, const Node& node, Lowering& to) {
  if (!lowered_for_unequal_strides(op.geometry, ConvResult::kOutput, node, to)) {
    lower_convolution("DepthwiseConv2dNative", op.geometry, node, to);
  }
}

void lower(const DepthwiseInputGradient& op, const Node& node, Lowering& to) {
  if (!lowered_for_unequal_strides(op.geometry, ConvResult::kInputGradient, node, to)) {
    lower_input_gradient("DepthwiseConv2dNativeBackpropInput", op.geometry, node, to);
  }
}

void lower(const DepthwiseWeightGradient& op, const Node& node, Lowering& to) {
  if (!lowered_for_unequal_strides(op.geometry, ConvResult::kWeightGradient, node, to)) {
    lower_weight_gradient("DepthwiseConv2dNativeBackpropFilter", op.geometry, node, to);
  }
}

// Conv2D tells the groups from the kernel's shape.
void lower(const GeneralConv& op, const Node& node, Lowering& to) {
  lower_convolution("Conv2D", op.geometry, node, to);
  // This keeps Grappler from fusing the next op into it, since the fused kernel would refuse groups. An idle
  // Reshape or Identity would be optimized away first.
  if (op.geometry.groups > 1) {
    const Held y = to.held(node.outputs[0]);
    const Shape shape(in_layout(op.geometry.output_shape().sizes(), y.form));
    to.define(node.outputs[0], to.ops.add("EnsureShape", {y.output}, {{"shape", shape}}), y.form);
  }
}

// On a CPU, the gradients of Conv2D lack groups and dilation.
void lower(const GeneralInputGradient& op, const Node& node, Lowering& to) {
  if (to.on_gpu) {
    lower_input_gradient("Conv2DBackpropInput", op.geometry, node, to);
  } else {
    lower_by_patches(op.geometry, ConvResult::kInputGradient, node, to);
  }
}

void lower(const GeneralWeightGradient& op, const Node& node, Lowering& to) {
  if (to.on_gpu) {
    lower_weight_gradient("Conv2DBackpropFilter", op.geometry, node, to);
  } else {
    lower_by_patches(op.geometry, ConvResult::kWeightGradient, node, to);
  }
}

void lower(const MaxPool& op, const Node& node, Lowering& to) {
  const Value x = node.inputs[0];
  const Form form = to.activations_form(x);
  const Sliding sliding(to, op.window, to.graph.shape(x), form);
  to.define(node.outputs[0], to.ops.add("MaxPool", {sliding.frame(x, kNeverTheMaximum)}, sliding.pool()),
            form);
}

// TensorFlow keeps no winners, but finds them again from the pool's input and output.
void lower(const MaxPoolGradient& op, const Node& node, Lowering& to) {
  const Node& pool = *to.producer(node.inputs[1]);
  const Value x = pool.inputs[0];
  const Form form = to.activations_form(x);
  const Sliding sliding(to, op.window, to.graph.shape(x), form);
  const Output dx = to.ops.add(
      "MaxPoolGrad",
      {sliding.frame(x, kNeverTheMaximum), to.activations(pool.outputs[0]), to.activations(node.inputs[0])},
      sliding.pool());
  to.define(node.outputs[0], sliding.unframe(dx), form);
}

void lower(const AveragePool& op, const Node& node, Lowering& to) {
  const Value x = node.inputs[0];
  const Form form = to.activations_form(x);
  const Sliding sliding(to, op.window, to.graph.shape(x), form);
  const Output y = to.ops.add("AvgPool", {sliding.frame(x)}, sliding.pool());
  to.define(node.outputs[0], correct_for_frame(y, sliding, op.window, form, to), form);
}

void lower(const AveragePoolGradient& op, const Node& node, Lowering& to) {
  const Form form = to.activations_form(node.inputs[0]);
  // Without oneDNN, TensorFlow 2.19 gets this wrong for some windows that are larger than their image.
  const Sliding sliding(to, op.window, to.graph.shape(node.outputs[0]), form,
                        !to.on_gpu && window_exceeds_image(op.window));
  const Output dy = correct_for_frame(to.activations(node.inputs[0]), sliding, op.window, form, to);
  to.define(node.outputs[0],
            sliding.unframe(to.ops.add("AvgPoolGrad", {sliding.framed_shape(), dy}, sliding.pool())), form);
}

}  // namespace cnnbench::engines::tensorflow
