#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "models/onnx/rules.h"

// Convolutions, pooling and resizing.

namespace cnnbench::models::onnx {
namespace {

const Axes kNhwc = {0, 2, 3, 1};
const Axes kHwio = {2, 3, 1, 0};
constexpr int64_t kLargestSetting = 1 << 16;

// A node's window in two dimensions. One that has a single dimension gets a height of 1.
class Settings {
 public:
  explicit Settings(const Call& call) : call_(call), dimensions_(call.input(0)->rank() - 2) {
    if (dimensions_ != 1 && dimensions_ != 2) {
      throw Refusal(formatted("cnnbench has it in one and two dimensions, and its input has the shape {}",
                              call.tensors.file_shape(call.input(0)).to_string()));
    }
    Axes image_axes(dimensions_ + 1);
    std::iota(image_axes.begin(), image_axes.end(), 1);
    require_within_example(call.input(0), image_axes);
    if (const std::string mode = auto_pad(); mode != "NOTSET" && mode != "VALID" && !pads_to_same()) {
      throw Refusal(formatted("cnnbench does not know the padding '{}'", mode));
    }
  }

  Ref as_images(Ref x) const {
    const Shape shape = call_.tensors.file_shape(x);
    if (shape.rank() != dimensions_ + 2) {
      throw Refusal(formatted("its weights of shape {} do not fit its input", shape.to_string()));
    }
    return dimensions_ == 2 ? x : reshaped(call_.tensors, x, {shape[0], shape[1], 1, shape[2]});
  }
  Refs result(Ref y) const {
    const Shape shape = call_.tensors.file_shape(y);
    return {dimensions_ == 2 ? y : reshaped(call_.tensors, y, {shape[0], shape[1], shape[3]})};
  }

  // Side 0 is the height. `half` is 1 for the pads after the image.
  int64_t at(std::string_view name, int side, int64_t otherwise, int half = 0) const {
    const std::vector<int64_t> values = call_.integers(name);
    if (values.empty() || side < 2 - dimensions_) {
      return otherwise;
    }
    const auto suits = [&](int64_t value) {
      return value >= std::min<int64_t>(otherwise, 1) && value <= kLargestSetting;
    };
    if (std::ssize(values) != dimensions_ * (name == "pads" ? 2 : 1) || !std::ranges::all_of(values, suits)) {
      throw Refusal(formatted("its attribute '{}' has the wrong length, or a value out of range", name));
    }
    return values[half * dimensions_ + side - (2 - dimensions_)];
  }

  std::string auto_pad() const { return call_.text("auto_pad", "NOTSET"); }
  bool pads_to_same() const { return auto_pad() == "SAME_UPPER" || auto_pad() == "SAME_LOWER"; }

  WindowAxis unpadded_axis(int side, int64_t input, int64_t size) const {
    if (at("kernel_shape", side, size) != size) {
      throw Refusal("its kernel_shape is not that of its weights");
    }
    return {.input = input,
            .size = size,
            .stride = at("strides", side, 1),
            .dilation = size > 1 ? at("dilations", side, 1) : 1};
  }

  WindowAxis axis(int side, int64_t input, int64_t size) const {
    WindowAxis axis = unpadded_axis(side, input, size);
    axis.pad_before = at("pads", side, 0);
    axis.pad_after = at("pads", side, 0, 1);
    if (pads_to_same()) {
      const int64_t total =
          std::max<int64_t>((divide_up(input, axis.stride) - 1) * axis.stride + axis.span() - input, 0);
      axis.pad_before = auto_pad() == "SAME_UPPER" ? total / 2 : total - total / 2;
      axis.pad_after = total - axis.pad_before;
    }
    return axis;
  }

 private:
  const Call& call_;
  int dimensions_;
};

void require_fit(const WindowAxis& axis) {
  if (axis.input + axis.pad_before + axis.pad_after < axis.span()) {
    throw Refusal(
        formatted("its window of {} does not fit a side of {}, so the input is too small for this network",
                  axis.span(), axis.input));
  }
}

Value nhwc_value(Tensors& tensors, Ref x) {
  const Shape& shape = x->shape;
  return tensors.value_of(x, Layout::ordered(shape, kNhwc),
                          {tensors.examples(x) * shape[0], shape[2], shape[3], shape[1]});
}

Ref from_nhwc(Tensors& tensors, Value value, Ref x) {
  const Shape y = tensors.builder().shape(value);
  return tensors.computed(
      value, Layout::ordered(formats::checked_onnx_shape({x->shape[0], y[3], y[1], y[2]}), kNhwc), x);
}

Ref convolved(Tensors& tensors, Ref x, Ref weights, GeneralGeometry geometry, bool transposed) {
  if (weights->batched) {
    throw Refusal("its weights depend on the images");
  }
  geometry.batch = tensors.examples(x) * x->shape[0];
  formats::checked_onnx_shape(geometry.window.output_shape(x->shape[0], geometry.out_channels).sizes());
  formats::checked_onnx_shape(geometry.window.input_shape(x->shape[0], geometry.in_channels).sizes());
  const Op op = simplest_conv(geometry, transposed);
  const bool depthwise =
      std::holds_alternative<DepthwiseConv>(op) || std::holds_alternative<DepthwiseInputGradient>(op);
  const Shape kernel =
      depthwise ? Shape{geometry.window.rows.size, geometry.window.columns.size, geometry.in_channels, 1}
                : geometry.kernel_shape();
  const Value images = nhwc_value(tensors, x);
  const Value filters = tensors.value_of(weights, Layout::ordered(weights->shape, kHwio), kernel);
  return from_nhwc(tensors, tensors.builder().apply(op, {images, filters}), x);
}

Ref with_bias(const Call& call, Ref y) {
  if (!call.has(2)) {
    return y;
  }
  Tensors& tensors = call.tensors;
  Ref bias = reshaped(tensors, call.input(2), {y->shape[1], 1, 1});
  if (bias->weight && y->shape[1] == 1) {  // trained, though it is a single number
    bias = tensors.computed(tensors.value_of(bias, bias->layout, {1}, {.part = Variable::Part::kBias}),
                            bias->layout, bias);
  }
  return binary(tensors, Arithmetic::kAdd, y, bias);
}

int64_t groups_of(const Call& call, int64_t channels, int64_t expected, int64_t divided) {
  const int64_t groups = call.integer("group", 1);
  if (groups < 1 || groups > kLargestSetting || channels != expected || divided % groups != 0) {
    throw Refusal(formatted("its weights of shape {} in {} groups do not fit {} input channels",
                            call.input(1)->shape.to_string(), groups, channels));
  }
  return groups;
}

// Keras and timm pad with a node of its own, which the convolution can do for nothing.
Ref take_in_padding(Ref x, Window& window) {
  const Call* pad = x->origin;
  if (pad == nullptr || pad->node.op != "Pad" || pad->text("mode", "constant") != "constant" ||
      x->rank() != 4 ||
      (pad->has(2) && pad->input(2)->shape.elements() > 0 && pad->tensors.number(pad->input(2)) != 0)) {
    return x;
  }
  const std::vector<int64_t> pads = pad_amounts(*pad);
  if (std::ranges::min(pads) < 0 || pads[0] + pads[1] + pads[4] + pads[5] > 0) {
    return x;
  }
  for (const auto& [axis, index] : {std::pair{&window.rows, 2}, {&window.columns, 3}}) {
    axis->input -= pads[index] + pads[index + 4];
    axis->pad_before += pads[index];
    axis->pad_after += pads[index + 4];
  }
  return pad->input(0);
}

Refs conv_rule(const Call& call) {
  const Settings settings(call);
  const Ref x = settings.as_images(call.input(0));
  const Ref weights = settings.as_images(call.input(1));
  const Shape& kernel = weights->shape;
  const int64_t group_count = std::clamp<int64_t>(call.integer("group", 1), 0, kLargestSetting);
  GeneralGeometry geometry{
      .in_channels = x->shape[1],
      .out_channels = kernel[0],
      .groups = groups_of(call, x->shape[1], kernel[1] * group_count, kernel[0]),
      .window = {settings.axis(0, x->shape[2], kernel[2]), settings.axis(1, x->shape[3], kernel[3])}};
  require_fit(geometry.window.rows);
  require_fit(geometry.window.columns);
  const Ref unpadded = take_in_padding(x, geometry.window);
  return settings.result(with_bias(call, convolved(call.tensors, unpadded, weights, geometry, false)));
}

// It is the input gradient of a convolution from its output to its input.
Refs conv_transpose_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Settings settings(call);
  const Ref x = settings.as_images(call.input(0));
  const Ref weights = settings.as_images(call.input(1));
  const Shape& kernel = weights->shape;
  const int64_t groups = groups_of(call, x->shape[1], kernel[0], kernel[0]);
  WindowAxis axes[2];
  int64_t outputs[2];
  for (const int side : {0, 1}) {
    WindowAxis& axis = axes[side] = settings.unpadded_axis(side, 0, kernel[2 + side]);
    const int64_t reached = (x->shape[2 + side] - 1) * axis.stride + axis.span();
    const int64_t padded = reached + settings.at("output_padding", side, 0);
    axis.pad_before = settings.at("pads", side, 0);
    outputs[side] = padded - axis.pad_before - settings.at("pads", side, 0, 1);
    if (call.has("output_shape") || settings.pads_to_same()) {
      outputs[side] = settings.at("output_shape", side, x->shape[2 + side] * axis.stride);
      const int64_t total = std::max<int64_t>(padded - outputs[side], 0);
      axis.pad_before = settings.auto_pad() == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    // Cells past the last window's are zeros. A whole stride of them would make room for another window.
    axis.input = std::min(outputs[side], reached - axis.pad_before + axis.stride - 1);
    axis.pad_after = std::max<int64_t>(reached - axis.pad_before - axis.input, 0);
    if (axis.input < 1) {
      throw Refusal("its padding leaves no output");
    }
  }
  Ref y = convolved(tensors, x, weights,
                    {.in_channels = kernel[1] * groups,
                     .out_channels = kernel[0],
                     .groups = groups,
                     .window = {axes[0], axes[1]}},
                    true);
  for (const int side : {0, 1}) {
    tensors.reserve_numbers(outputs[side]);
    std::vector<int64_t> positions(outputs[side], -1);
    std::iota(positions.begin(), positions.begin() + axes[side].input, 0);
    y = picked(tensors, y, 2 + side, positions);
  }
  return settings.result(with_bias(call, y));
}

// Under ceil_mode the last window may reach past the padding, but must begin before the padding after the
// image.
WindowAxis with_last_window(WindowAxis axis, bool rounds_up) {
  if (rounds_up) {
    int64_t steps = divide_up(
        std::max<int64_t>(axis.input + axis.pad_before + axis.pad_after - axis.span(), 0), axis.stride);
    steps -= axis.start(steps) >= axis.input ? 1 : 0;
    axis.pad_after = std::max<int64_t>(axis.start(steps) + axis.span() - axis.input, 0);
  }
  require_fit(axis);
  return axis;
}

// For the windows that the pooling ops lack, one axis at a time.
Ref pooled_along(Tensors& tensors, Ref x, int axis, const WindowAxis& window, bool maximum,
                 const WindowAxis* counted) {
  tensors.reserve_numbers(window.output() * window.size);
  Resample::Taps taps{.inputs = window.input};
  for (int64_t position = 0; position < window.output(); ++position) {
    const Range real = window.taps(position);
    const auto cell = [&](int64_t tap) { return window.start(position) + tap * window.dilation; };
    for (int64_t tap = 0; maximum && tap < window.size; ++tap) {
      taps.add(cell(std::clamp(tap, real.begin, real.end - 1)), 1);
      taps.close_position();
    }
    if (!maximum) {
      const int64_t count = counted == nullptr
                                ? real.size()
                                : std::min(window.size, divide_up(window.input + counted->pad_after - cell(0),
                                                                  window.dilation));
      for (int64_t tap = real.begin; tap < real.end; ++tap) {
        taps.add(cell(tap), 1 / static_cast<double>(count));
      }
      taps.close_position();
    }
  }
  x = resampled(tensors, x, axis, std::move(taps));
  if (!maximum) {
    return x;
  }
  std::vector<int64_t> sizes = tensors.file_shape(x).sizes();
  sizes[axis] = window.output();
  const Shape pooled(sizes);
  sizes.insert(sizes.begin() + axis + 1, window.size);
  return reshaped(
      tensors, reduced(tensors, Reduce::Kind::kMax, reshaped(tensors, x, Shape(sizes)), {axis + 1}), pooled);
}

template <bool kMaximum>
Refs pool_rule(const Call& call) {
  constexpr int64_t kMostMaxPoolCells = 256;
  Tensors& tensors = call.tensors;
  const Settings settings(call);
  if (call.integers("kernel_shape").empty()) {
    throw Refusal("it lacks the attribute 'kernel_shape'");
  }
  Ref x = settings.as_images(call.input(0));
  const bool counts_padding = call.integer("count_include_pad", 0) != 0;
  WindowAxis given[2];
  WindowAxis axes[2];
  bool is_usual = true;
  for (const int side : {0, 1}) {
    given[side] = settings.axis(side, x->shape[2 + side], settings.at("kernel_shape", side, 1));
    const WindowAxis& axis = axes[side] = with_last_window(given[side], call.integer("ceil_mode", 0) != 0);
    tensors.reserve_numbers(axis.output());
    for (int64_t position = 0; position < axis.output(); ++position) {
      if (axis.taps(position).size() < 1 && !counts_padding) {
        throw Refusal("one of its windows lies wholly on padding");
      }
    }
    is_usual &= axis.dilation == 1 && !(counts_padding && given[side].pad_before + given[side].pad_after > 0);
  }
  const Window window{axes[0], axes[1]};
  if (is_usual && (!kMaximum || window.cells() <= kMostMaxPoolCells)) {
    const Op op = kMaximum ? Op(MaxPool{window}) : Op(AveragePool{window});
    return settings.result(from_nhwc(tensors, tensors.builder().apply(op, {nhwc_value(tensors, x)}), x));
  }
  for (const int side : {0, 1}) {
    x = pooled_along(tensors, x, 2 + side, axes[side], kMaximum, counts_padding ? &given[side] : nullptr);
  }
  return settings.result(x);
}

struct Resizing {
  int64_t input = 1;
  int64_t output = 1;
  // The scale is their quotient. Kept apart, they give whole coordinates exactly.
  double grown = 1;
  double original = 1;

  double scale() const { return grown / original; }
};

double source_coordinate(const std::string& mode, const Resizing& axis, int64_t position) {
  const auto y = static_cast<double>(position);
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  const double centred = (y + 0.5) * axis.original / axis.grown - 0.5;
  if (mode == "half_pixel" || mode == "pytorch_half_pixel") {
    return mode == "half_pixel" || axis.output > 1 ? centred : 0;
  }
  if (mode == "half_pixel_symmetric") {
    return input / 2 * (1 - output / (input * axis.scale())) + centred;
  }
  // With the output's whole length, as PyTorch and ONNX Runtime have it. ONNX's own tests take the length
  // before it is rounded down.
  if (mode == "align_corners") {
    return axis.output > 1 ? y * (input - 1) / (output - 1) : 0;
  }
  if (mode == "asymmetric") {
    return y * axis.original / axis.grown;
  }
  throw Refusal(formatted("cnnbench does not have the coordinate mode '{}'", mode));
}

double nearest_source(const std::string& rounding, double x) {
  if (rounding == "floor" || rounding == "round_prefer_ceil") {
    return std::floor(rounding == "floor" ? x : x + 0.5);
  }
  if (rounding == "ceil" || rounding == "round_prefer_floor") {
    return std::ceil(rounding == "ceil" ? x : x - 0.5);
  }
  throw Refusal(formatted("cnnbench does not know the rounding '{}'", rounding));
}

// Keys' cubic convolution kernel.
double cubic_weight(double distance, double a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : a * (((distance - 5) * distance + 8) * distance - 4);
}

Resample::Taps resizing_taps(const Call& call, const Resizing& axis) {
  const std::string mode = call.text("mode", "nearest");
  if (mode != "nearest" && mode != "linear" && mode != "cubic") {
    throw Refusal(formatted("cnnbench does not know the mode '{}'", mode));
  }
  const std::string coordinates = call.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = call.text("nearest_mode", "round_prefer_floor");
  const bool excludes_outside = call.integer("exclude_outside", 0) != 0;
  const float cubic_a = call.real("cubic_coeff_a", -0.75F);
  const double stretch = call.integer("antialias", 0) != 0 ? std::max(1 / axis.scale(), 1.0) : 1;
  const double reach = (mode == "cubic" ? 2 : 1) * stretch;
  call.tensors.reserve_numbers(to_integer(static_cast<double>(axis.output) * (2 * reach + 1)));
  const auto inside = [&](int64_t cell) { return std::clamp<int64_t>(cell, 0, axis.input - 1); };

  Resample::Taps taps{.inputs = axis.input};
  for (int64_t position = 0; position < axis.output; ++position, taps.close_position()) {
    const double x = source_coordinate(coordinates, axis, position);
    if (mode == "nearest") {  // in single precision, as is the scale, or 6 / 1.2 would fall short of 5
      taps.add(inside(to_integer(nearest_source(rounding, static_cast<float>(x)))), 1);
      continue;
    }
    std::map<int64_t, double> weights;
    double total = 0;
    for (int64_t cell = to_integer(std::floor(x - reach)) + 1; static_cast<double>(cell) < x + reach;
         ++cell) {
      const double distance = std::abs(static_cast<double>(cell) - x) / stretch;
      const double weight = mode == "cubic" ? cubic_weight(distance, cubic_a) : 1 - distance;
      if (weight != 0 && (!excludes_outside || inside(cell) == cell)) {
        weights[inside(cell)] += weight;
        total += weight;
      }
    }
    for (const auto [cell, weight] : weights) {
      taps.add(cell, weight / total);
    }
  }
  return taps;
}

Refs resize_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  Ref x = call.input(0);
  std::vector<int64_t> every_axis(x->rank());
  std::iota(every_axis.begin(), every_axis.end(), 0);
  const Axes axes = axes_of(call.integers("axes", every_axis), x->rank());
  const bool by_sizes = call.has(3) && call.input(3)->shape.elements() > 0;
  const std::vector<double> given = tensors.numbers(call.input(by_sizes ? 3 : 2));
  const auto is_in_range = [](double number) { return number > 0 && number < formats::kMostOnnxElements; };
  if (given.size() != axes.size() || !std::ranges::all_of(given, is_in_range) || x->shape.elements() == 0) {
    throw Refusal(formatted("it needs a positive scale or size for each of {} axes", axes.size()));
  }
  std::vector<Resizing> resizings;
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t input = tensors.file_shape(x)[axes[index]];
    const double output =
        by_sizes ? given[index] : static_cast<float>(input) * static_cast<float>(given[index]);
    resizings.push_back({.input = input,
                         .output = to_integer(output),
                         .grown = given[index],
                         .original = by_sizes ? static_cast<double>(input) : 1});
  }
  if (const std::string policy = call.text("keep_aspect_ratio_policy", "stretch");
      by_sizes && policy != "stretch") {
    const auto [least, most] = std::ranges::minmax(resizings, {}, &Resizing::scale);
    for (Resizing& axis : resizings) {
      axis.grown = (policy == "not_larger" ? least : most).scale();
      axis.original = 1;
      axis.output = to_integer(std::round(axis.grown * static_cast<double>(axis.input)));
    }
  }
  for (size_t index = axes.size(); index-- > 0;) {
    if (resizings[index].scale() != 1) {
      if (x->place && x->place->axis == axes[index]) {
        throw Refusal("it changes the size of the batch");
      }
      x = resampled(tensors, x, axes[index], resizing_taps(call, resizings[index]));
    }
  }
  return {x};
}

constexpr Rule kWindowRules[] = {
    {"AveragePool", pool_rule<false>,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Conv", conv_rule, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", conv_transpose_rule,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"MaxPool", pool_rule<true>, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"Resize", resize_rule,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
};

}  // namespace

std::span<const Rule> window_rules() { return kWindowRules; }

}  // namespace cnnbench::models::onnx
