#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "models/onnx/rules.h"

// Ops that make constants, or that rearrange elements without changing them.

namespace cnnbench::models::onnx {
namespace {

using formats::checked_onnx_shape;

Ref integer_list(Tensors& tensors, std::span<const int64_t> values) {
  return tensors.constant({std::ssize(values)}, {values.begin(), values.end()}, OnnxType::kInt64);
}

Refs split_into(Tensors& tensors, Ref x, int axis, const std::vector<int64_t>& sizes) {
  const int64_t size = tensors.file_shape(x)[axis];
  Refs parts;
  int64_t first = 0;
  for (const int64_t count : sizes) {
    if (count < 0 || count > size - first) {
      break;
    }
    parts.push_back(picked(tensors, x, axis, counting(tensors, first, count)));
    first += count;
  }
  if (first != size || parts.size() != sizes.size()) {
    throw Refusal(formatted("its parts do not add up to the {} positions of axis {}", size, axis));
  }
  return parts;
}

std::vector<int64_t> chunk_sizes(int64_t size, int64_t chunk) {
  if (chunk < 1 || size / chunk > formats::kMostOnnxNodes) {
    throw Refusal(formatted("it cannot cut {} positions into parts of {}", size, chunk));
  }
  std::vector<int64_t> sizes;
  for (int64_t first = 0; first < size; first += chunk) {
    sizes.push_back(std::min(chunk, size - first));
  }
  return sizes;
}

Refs concat_rule(const Call& call) {
  const int rank = call.input(0)->rank();
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    if (call.input(index)->rank() != rank) {
      throw Refusal("its inputs differ in rank");
    }
  }
  return {concatenated(call.tensors, call.inputs, axis_of(call.integer("axis"), rank))};
}

Refs constant_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  if (call.node.attributes.size() != 1) {
    throw Refusal("it needs exactly one value");
  }
  const auto& [name, attribute] = *call.node.attributes.begin();
  if (attribute.tensor) {
    return {tensors.stored(std::make_shared<const formats::OnnxTensor>(*attribute.tensor), "", false)};
  }
  const bool floats = name.starts_with("value_float");
  std::vector<double> numbers(attribute.integers.begin(), attribute.integers.end());
  if (floats) {
    numbers.assign(attribute.floats.begin(), attribute.floats.end());
  }
  const Shape shape = name.ends_with('s') ? Shape{std::ssize(numbers)} : Shape();
  if (shape.elements() != std::ssize(numbers)) {
    throw Refusal(formatted("its attribute '{}' holds no value", name));
  }
  return {tensors.constant(shape, std::move(numbers), floats ? OnnxType::kFloat : OnnxType::kInt64)};
}

Refs constant_of_shape_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref value = call.has("value") ? constant_rule(call)[0] : tensors.scalar(0);
  const Shape shape = checked_onnx_shape(tensors.integers(call.input(0)));
  tensors.reserve_numbers(shape.elements());
  return {tensors.constant(shape, std::vector<double>(shape.elements(), tensors.number(value)), value->type)};
}

// Both cut [N, C, H, W] into six axes, and join them again in another order.
template <bool kToSpace>
Refs pixel_shuffle_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Shape x = tensors.file_shape(call.input(0));
  const int64_t block = call.integer("blocksize");
  if (x.rank() != 4 || block < 1 || block > 1024) {
    throw Refusal(
        formatted("it needs four axes and a block of 1 to 1024, and has {} and {}", x.to_string(), block));
  }
  const auto shuffle = [&](const Shape& cut, const Axes& order, const Shape& joined) {
    return Refs{reshaped(tensors, transposed(tensors, reshaped(tensors, call.input(0), cut), order), joined)};
  };
  const bool channels_first = call.text("mode", "DCR") == "CRD";
  if (!kToSpace) {
    return shuffle({x[0], x[1], x[2] / block, block, x[3] / block, block},
                   channels_first ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4},
                   {x[0], x[1] * block * block, x[2] / block, x[3] / block});
  }
  const int64_t channels = x[1] / (block * block);
  const Shape joined{x[0], channels, x[2] * block, x[3] * block};
  return channels_first ? shuffle({x[0], channels, block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3}, joined)
                        : shuffle({x[0], block, block, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2}, joined);
}

Refs expand_rule(const Call& call) {
  return {expanded(call.tensors, call.input(0), checked_onnx_shape(call.tensors.integers(call.input(1))))};
}

Refs flatten_rule(const Call& call) {
  const Shape x = call.tensors.file_shape(call.input(0));
  const int64_t axis = call.integer("axis", 1);
  const int64_t inner = elements_after(x, (axis == x.rank() ? x.rank() : axis_of(axis, x.rank())) - 1);
  return {reshaped(call.tensors, call.input(0), {x.elements() / std::max<int64_t>(inner, 1), inner})};
}

// A negative index counts from the end.
int64_t position_in(int64_t size, int64_t index) {
  if (index < -size || index >= size) {
    throw Refusal(formatted("its index {} lies outside an axis of {}", index, size));
  }
  return index < 0 ? index + size : index;
}

Refs gather_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  std::vector<int64_t> sizes = tensors.file_shape(call.input(0)).sizes();
  const int axis = axis_of(call.integer("axis", 0), static_cast<int>(sizes.size()));
  std::vector<int64_t> positions = tensors.integers(call.input(1));
  for (int64_t& position : positions) {
    position = position_in(sizes[axis], position);
  }
  const std::vector<int64_t>& index_sizes = call.input(1)->shape.sizes();
  sizes.insert(sizes.erase(sizes.begin() + axis), index_sizes.begin(), index_sizes.end());
  return {reshaped(tensors, picked(tensors, call.input(0), axis, positions), checked_onnx_shape(sizes))};
}

// TorchScript's exporter stores equal weights once, and gives each of the others as an Identity of it.
Refs identity_rule(const Call& call) {
  const Ref x = call.input(0);
  const bool is_initializer = x->weight && x->weight->name == call.node.inputs[0];
  return {is_initializer ? call.tensors.stored(x->weight->stored, call.node.outputs.at(0), true) : x};
}

int64_t padded_source(int64_t position, int64_t size, std::string_view mode) {
  if (position >= 0 && position < size) {
    return position;
  }
  if (mode == "constant" || size == 0) {
    return -1;
  }
  if (mode == "edge" || size == 1) {
    return std::clamp<int64_t>(position, 0, size - 1);
  }
  const int64_t period = mode == "wrap" ? size : 2 * size - 2;
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

Refs pad_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const std::string mode = call.text("mode", "constant");
  if (mode != "constant" && mode != "edge" && mode != "reflect" && mode != "wrap") {
    throw Refusal(formatted("cnnbench does not know the mode '{}'", mode));
  }
  const bool has_filling = mode == "constant" && call.has(2) && call.input(2)->shape.elements() > 0;
  const double filling = has_filling ? tensors.number(call.input(2)) : 0;
  const std::vector<int64_t> pads = pad_amounts(call);
  Ref x = call.input(0);
  for (int axis = 0; axis < x->rank(); ++axis) {
    const int64_t size = tensors.file_shape(x)[axis];
    const int64_t padded = with_axis_size(x->shape, axis, size + pads[axis] + pads[x->rank() + axis])[axis];
    std::vector<int64_t> positions = counting(tensors, -pads[axis], padded);
    std::vector<double> border;
    for (int64_t& position : positions) {
      position = padded_source(position, size, mode);
      border.push_back(position < 0 ? filling : 0);
    }
    const Shape along = with_axis_size(Shape(std::vector<int64_t>(x->rank(), 1)), axis, padded);
    x = binary(tensors, Arithmetic::kAdd, picked(tensors, x, axis, positions),
               tensors.constant(along, border));
  }
  return {x};
}

Refs range_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const double first = tensors.number(call.input(0));
  const double step = tensors.number(call.input(2));
  const int64_t count =
      std::max<int64_t>(to_integer(std::ceil((tensors.number(call.input(1)) - first) / step)), 0);
  std::vector<double> numbers;
  for (const int64_t index : counting(tensors, 0, count)) {
    numbers.push_back(first + static_cast<double>(index) * step);
  }
  return {tensors.constant({count}, std::move(numbers), call.input(0)->type)};
}

Refs reshape_rule(const Call& call) {
  const Shape x = call.tensors.file_shape(call.input(0));
  std::vector<int64_t> sizes = call.tensors.integers(call.input(1));
  for (int axis = 0; axis < std::min<int64_t>(std::ssize(sizes), x.rank()); ++axis) {
    sizes[axis] = sizes[axis] == 0 && call.integer("allowzero", 0) == 0 ? x[axis] : sizes[axis];
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = x.elements() / std::max<int64_t>(checked_onnx_shape(sizes).elements(), 1);
  }
  return {reshaped(call.tensors, call.input(0), checked_onnx_shape(sizes))};
}

// What an assignment to a slice becomes, as in the masks of Swin's shifted windows.
Refs scatter_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  if (const std::string reduction = call.text("reduction", "none"); reduction != "none") {
    throw Refusal(formatted("cnnbench does not have the reduction '{}'", reduction));
  }
  const Shape& shape = call.input(0)->shape;
  const int64_t depth = call.input(1)->rank() > 0 ? call.input(1)->shape.channels() : 0;
  if (depth < 1 || depth > shape.rank()) {
    throw Refusal(formatted("its indices do not fit the shape {}", shape.to_string()));
  }
  const std::vector<int64_t> indices = tensors.integers(call.input(1));
  const std::vector<double> updates = tensors.numbers(call.input(2));
  const int64_t places = std::ssize(indices) / depth;
  const int64_t inner = elements_after(shape, static_cast<int>(depth) - 1);
  if (std::ssize(updates) != places * inner) {
    throw Refusal("its updates do not fit its indices");
  }
  tensors.reserve_numbers(shape.elements());
  std::vector<double> numbers = tensors.numbers(call.input(0));
  for (int64_t place = 0; place < places; ++place) {
    int64_t offset = 0;
    for (int axis = 0; axis < depth; ++axis) {
      offset = offset * shape[axis] + position_in(shape[axis], indices[place * depth + axis]);
    }
    std::copy_n(updates.begin() + place * inner, inner, numbers.begin() + offset * inner);
  }
  return {tensors.constant(shape, std::move(numbers), call.input(0)->type)};
}

Refs sequence_at_rule(const Call& call) {
  const Refs& parts = call.input(0)->sequence;
  return {parts[axis_of(to_integer(call.tensors.number(call.input(1))), static_cast<int>(parts.size()))]};
}

Refs shape_rule(const Call& call) {
  const Shape x = call.tensors.file_shape(call.input(0));
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t first = bound(call.integer("start", 0));
  const int64_t end = std::max(first, bound(call.integer("end", x.rank())));
  return {integer_list(call.tensors, std::span(x.sizes()).subspan(first, end - first))};
}

Refs size_rule(const Call& call) {
  const auto elements = static_cast<double>(call.tensors.file_shape(call.input(0)).elements());
  return {call.tensors.constant({}, {elements}, OnnxType::kInt64)};
}

Refs slice_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  Ref x = call.input(0);
  const std::vector<int64_t> starts = tensors.integers(call.input(1));
  const std::vector<int64_t> ends = tensors.integers(call.input(2));
  const Axes axes = axes_of(
      call.has(3) ? tensors.integers(call.input(3)) : counting(tensors, 0, std::ssize(starts)), x->rank());
  const std::vector<int64_t> steps =
      call.has(4) ? tensors.integers(call.input(4)) : std::vector<int64_t>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size() ||
      std::ranges::count(steps, 0) > 0) {
    throw Refusal("its starts, ends, axes and steps differ in number, or a step is 0");
  }
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t size = tensors.file_shape(x)[axes[index]];
    const int64_t step = steps[index];
    const auto bound = [&](int64_t position, int64_t lowest) {
      return std::min(std::max(position < 0 ? position + size : position, lowest),
                      step > 0 ? size : size - 1);
    };
    const int64_t first = bound(starts[index], 0);
    const int64_t distance = (bound(ends[index], step > 0 ? 0 : -1) - first) * (step > 0 ? 1 : -1);
    x = picked(tensors, x, axes[index],
               counting(tensors, first, divide_up(std::max<int64_t>(distance, 0), std::abs(step)), step));
  }
  return {x};
}

Refs split_rule(const Call& call) {
  const Ref x = call.input(0);
  const int axis = axis_of(call.integer("axis", 0), x->rank());
  const int64_t size = call.tensors.file_shape(x)[axis];
  const int64_t parts = std::max<int64_t>(std::ssize(call.node.outputs), 1);
  return split_into(
      call.tensors, x, axis,
      call.has(1) ? call.tensors.integers(call.input(1)) : chunk_sizes(size, divide_up(size, parts)));
}

Refs split_to_sequence_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref x = call.input(0);
  const int axis = axis_of(call.integer("axis", 0), x->rank());
  std::vector<int64_t> sizes = call.has(1) ? tensors.integers(call.input(1)) : std::vector<int64_t>{1};
  if (!call.has(1) || call.input(1)->rank() == 0) {
    sizes = chunk_sizes(tensors.file_shape(x)[axis], sizes[0]);
  }
  Refs parts = split_into(tensors, x, axis, sizes);
  if (parts.empty()) {
    throw Refusal("its input has no elements");
  }
  if (!call.has(1) && call.integer("keepdims", 1) == 0) {
    std::vector<int64_t> rest = tensors.file_shape(x).sizes();
    rest.erase(rest.begin() + axis);
    std::ranges::transform(parts, parts.begin(),
                           [&](Ref part) { return reshaped(tensors, part, Shape(rest)); });
  }
  return {tensors.add({.batched = x->batched, .sequence = parts})};
}

Refs squeeze_rule(const Call& call) {
  const Shape x = call.tensors.file_shape(call.input(0));
  const Axes axes = axes_of(call.integers(1, "axes"), x.rank());
  std::vector<int64_t> sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x[axis] != 1 : std::ranges::count(axes, axis) == 0) {
      sizes.push_back(x[axis]);
    }
  }
  return {reshaped(call.tensors, call.input(0), Shape(sizes))};
}

Refs tile_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  Ref x = call.input(0);
  const Shape repeats = checked_onnx_shape(tensors.integers(call.input(1)));
  if (repeats.rank() != x->rank()) {
    throw Refusal("it needs one count for each axis");
  }
  for (int axis = 0; axis < x->rank(); ++axis) {
    const int64_t size = tensors.file_shape(x)[axis];
    std::vector<int64_t> positions = counting(tensors, 0, size * repeats[axis]);
    std::ranges::for_each(positions, [&](int64_t& position) { position %= size; });
    x = picked(tensors, x, axis, positions);
  }
  return {x};
}

Refs transpose_rule(const Call& call) {
  const int rank = call.input(0)->rank();
  const Axes order = axes_of(call.integers("perm", counting(call.tensors, rank - 1, rank, -1)), rank);
  if (std::ssize(order) != rank) {
    throw Refusal(formatted("it orders {} axes, and its input has {}", order.size(), rank));
  }
  return {transposed(call.tensors, call.input(0), order)};
}

Refs unsqueeze_rule(const Call& call) {
  std::vector<int64_t> sizes = call.tensors.file_shape(call.input(0)).sizes();
  const std::vector<int64_t> given = call.integers(1, "axes");
  Axes axes = axes_of(
      given, static_cast<int>(std::min<size_t>(sizes.size() + given.size(), formats::kMostOnnxAxes + 1)));
  std::ranges::sort(axes);
  for (const int axis : axes) {
    sizes.insert(sizes.begin() + std::min<int64_t>(axis, std::ssize(sizes)), 1);
  }
  return {reshaped(call.tensors, call.input(0), checked_onnx_shape(sizes))};
}

constexpr Rule kShapeRules[] = {
    {"Concat", concat_rule, "axis"},
    {"Constant", constant_rule, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape_rule, "value", true},
    {"DepthToSpace", pixel_shuffle_rule<true>, "blocksize mode"},
    {"Expand", expand_rule},
    {"Flatten", flatten_rule, "axis"},
    {"Gather", gather_rule, "axis"},
    {"Identity", identity_rule},
    {"Pad", pad_rule, "mode"},
    {"Range", range_rule, "stash_type", true},
    {"Reshape", reshape_rule, "allowzero"},
    {"ScatterND", scatter_rule, "reduction", true},
    {"SequenceAt", sequence_at_rule},
    {"Shape", shape_rule, "start end"},
    {"Size", size_rule},
    {"Slice", slice_rule},
    {"SpaceToDepth", pixel_shuffle_rule<false>, "blocksize mode"},
    {"Split", split_rule, "axis num_outputs"},
    {"SplitToSequence", split_to_sequence_rule, "axis keepdims"},
    {"Squeeze", squeeze_rule},
    {"Tile", tile_rule},
    {"Transpose", transpose_rule, "perm"},
    {"Unsqueeze", unsqueeze_rule},
};

}  // namespace

std::span<const Rule> shape_rules() { return kShapeRules; }

std::vector<int64_t> pad_amounts(const Call& call) {
  Tensors& tensors = call.tensors;
  const int rank = call.input(0)->rank();
  const Axes axes = axes_of(call.has(3) ? tensors.integers(call.input(3)) : counting(tensors, 0, rank), rank);
  const std::vector<int64_t> given = tensors.integers(call.input(1));
  if (given.size() != 2 * axes.size()) {
    throw Refusal(formatted("it has {} pads for {} axes", given.size(), axes.size()));
  }
  std::vector<int64_t> pads(2 * static_cast<size_t>(rank));
  for (size_t index = 0; index < axes.size(); ++index) {
    pads[axes[index]] = given[index];
    pads[rank + axes[index]] = given[axes.size() + index];
  }
  return pads;
}

}  // namespace cnnbench::models::onnx
