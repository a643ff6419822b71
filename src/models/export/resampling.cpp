#include "models/export/resampling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace cnnbench::models::exporting {
namespace {

using Taps = Resample::Taps;

// Taps that only copy: some zeros, then positions of the input, then zeros again.
struct Picks {
  int64_t zeros_before = 0;
  Integers sources;
  int64_t zeros_after = 0;

  // From each source to the next, if that is always the same and forward.
  std::optional<int64_t> step() const {
    const int64_t first = sources.size() > 1 ? sources[1] - sources[0] : 1;
    const auto differs = [&](int64_t a, int64_t b) { return b - a != first; };
    return first > 0 && std::ranges::adjacent_find(sources, differs) == sources.end() ? std::optional(first)
                                                                                      : std::nullopt;
  }
};

std::optional<Picks> picks_of(const Taps& taps) {
  Picks picks;
  for (int64_t position = 0; position < taps.outputs(); ++position) {
    const int32_t first = taps.starts[position];
    const int32_t count = taps.starts[position + 1] - first;
    if (count == 0) {
      ++(picks.sources.empty() ? picks.zeros_before : picks.zeros_after);
    } else if (count == 1 && taps.weights[first] == 1 && picks.zeros_after == 0) {
      picks.sources.push_back(taps.sources[first]);
    } else {
      return std::nullopt;
    }
  }
  return picks.sources.empty() ? std::nullopt : std::optional(picks);
}

struct ResizeKind {
  std::string_view mode;
  std::string_view coordinates;

  // Where an output position lies in the input.
  double source(int64_t position, const Taps& taps) const {
    const auto at = static_cast<double>(position);
    const auto inputs = static_cast<double>(taps.inputs);
    const auto outputs = static_cast<double>(taps.outputs());
    if (coordinates == "align_corners") {
      return at * (inputs - 1) / std::max(outputs - 1, 1.0);
    }
    const double shift = coordinates == "half_pixel" ? 0.5 : 0;
    return std::clamp((at + shift) * inputs / outputs - shift, 0.0, inputs - 1);
  }

  bool has(const Taps& taps) const {
    // At other scales, the runtime's rounding would decide which pixel is nearest.
    if (mode == "nearest" && taps.outputs() % taps.inputs != 0) {
      return false;
    }
    for (int64_t position = 0; position < taps.outputs(); ++position) {
      const double at = source(position, taps);
      const auto left = static_cast<int64_t>(at);
      const double share = mode == "nearest" ? 0 : at - std::floor(at);
      std::map<int64_t, double> errors = {{left, 1 - share}, {left + 1, share}};
      for (int32_t tap = taps.starts[position]; tap < taps.starts[position + 1]; ++tap) {
        errors[taps.sources[tap]] -= taps.weights[tap];
      }
      if (std::ranges::any_of(errors, [](const auto& error) { return std::abs(error.second) > 1e-5; })) {
        return false;
      }
    }
    return true;
  }
};

constexpr ResizeKind kResizeKinds[] = {{"nearest", "asymmetric"},
                                       {"linear", "half_pixel"},
                                       {"linear", "align_corners"},
                                       {"linear", "asymmetric"}};

bool is_resize(const ResizeKind& kind, const Resample& op, const Shape& x) {
  return x.rank() == 4 && (op.axis == 1 || op.axis == 2) && kind.has(*op.taps);
}

void write_resize(Tensors& tensors, const ResizeKind& kind, Value x, Value y) {
  OnnxWriter& writer = tensors.writer();
  const Shape from = shape_in(kChannelsFirst, tensors.shape(x));
  const Shape to = shape_in(kChannelsFirst, tensors.shape(y));
  std::vector<std::string> inputs = {tensors.in(x, kChannelsFirst), ""};
  if (to[2] % from[2] == 0 && to[3] % from[3] == 0) {
    const auto scale = [&](int axis) {
      return static_cast<float>(to[axis]) / static_cast<float>(from[axis]);
    };
    inputs.push_back(writer.constant({4}, std::vector<float>{1, 1, scale(2), scale(3)}));
  } else {
    inputs.insert(inputs.end(), {"", tensors.sizes(to)});
  }
  const std::vector<Attribute> attributes = {{"mode", kind.mode},
                                             {"coordinate_transformation_mode", kind.coordinates},
                                             {"nearest_mode", std::string_view("floor")}};
  tensors.define(y, writer.add("Resize", inputs, attributes), kChannelsFirst);
}

void write_picks(Tensors& tensors, const Node& node, const Picks& picks) {
  OnnxWriter& writer = tensors.writer();
  const auto& op = std::get<Resample>(node.op);
  const Order order = tensors.order_with(node.inputs[0], op.axis);
  const int64_t axis = position_of(op.axis, order);
  std::string y = tensors.in(node.inputs[0], order);
  if (const std::optional<int64_t> step = picks.step(); !step) {
    y = writer.add("Gather", {y, writer.integers(picks.sources)}, {{"axis", axis}});
  } else if (std::ssize(picks.sources) < op.taps->inputs) {
    y = add_slice(writer, y, axis, {.begin = picks.sources.front(), .end = picks.sources.back() + 1}, *step);
  }
  Integers pads(2 * order.size());
  pads[axis] = picks.zeros_before;
  pads[order.size() + axis] = picks.zeros_after;
  tensors.define(node.outputs[0], add_pad(writer, y, pads), order);
}

void write_as_product(Tensors& tensors, const Node& node) {
  const auto& op = std::get<Resample>(node.op);
  const Taps& taps = *op.taps;
  std::vector<float> matrix(taps.inputs * taps.outputs());
  for (int64_t position = 0; position < taps.outputs(); ++position) {
    for (int32_t tap = taps.starts[position]; tap < taps.starts[position + 1]; ++tap) {
      matrix[taps.sources[tap] * taps.outputs() + position] += taps.weights[tap];
    }
  }
  Order order = tensors.order(node.inputs[0]);
  std::erase(order, op.axis);
  order.push_back(op.axis);
  OnnxWriter& writer = tensors.writer();
  const std::string y = writer.add(
      "MatMul", {tensors.in(node.inputs[0], order), writer.constant({taps.inputs, taps.outputs()}, matrix)});
  tensors.define(node.outputs[0], y, order);
}

}  // namespace

std::string add_slice(OnnxWriter& writer, const std::string& x, int64_t axis, Range range, int64_t step) {
  return writer.add("Slice", {x, writer.integers({range.begin}), writer.integers({range.end}),
                              writer.integers({axis}), writer.integers({step})});
}

std::string add_pad(OnnxWriter& writer, const std::string& x, const Integers& pads) {
  return std::ranges::max(pads) == 0 ? x : writer.add("Pad", {x, writer.integers(pads)});
}

bool write_resample(Tensors& tensors, const Node& node, const Node* next) {
  const auto& op = std::get<Resample>(node.op);
  const Shape x = tensors.shape(node.inputs[0]);
  if (tensors.grows_with_batch(op.taps->inputs) || tensors.grows_with_batch(op.taps->outputs())) {
    throw RunError("it slices or pads the batch, so no one file would serve every batch size");
  }
  const std::optional<Picks> picks = picks_of(*op.taps);
  if (!picks || !picks->step()) {
    for (const ResizeKind& kind : kResizeKinds) {
      if (is_resize(kind, op, x)) {
        const Resample* other = next != nullptr ? std::get_if<Resample>(&next->op) : nullptr;
        const bool joins = other != nullptr && other->axis != op.axis && is_resize(kind, *other, x);
        write_resize(tensors, kind, node.inputs[0], (joins ? *next : node).outputs[0]);
        return joins;
      }
    }
  }
  if (picks) {
    write_picks(tensors, node, *picks);
  } else {
    write_as_product(tensors, node);
  }
  return false;
}

}  // namespace cnnbench::models::exporting
