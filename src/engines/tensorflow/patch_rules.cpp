// A convolution as a product of its kernel with the patches under its windows, which are gathered first. In
// the equations, n counts examples, h and w windows, a and b taps, g groups, and i and o a group's channels.

#include <cstdint>
#include <vector>

#include "engines/tensorflow/rules.h"

namespace cnnbench::engines::tensorflow {
namespace {

// From the cells along one axis to the taps of each window in turn.
Resample::Taps unfolding(const WindowAxis& axis) {
  std::vector<int64_t> cells;
  for (int64_t position = 0; position < axis.output(); ++position) {
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t cell = axis.start(position) + tap * axis.dilation;
      cells.push_back(cell < axis.input ? cell : -1);
    }
  }
  return Resample::Taps::picking(axis.input, cells);
}

Output resample_images(OpWriter& ops, Output x, const Shape& shape, const Resample::Taps& down,
                       const Resample::Taps& across) {
  const Output tall = resampled(ops, Resample::of(1, down), x, shape);
  return resampled(ops, Resample::of(2, across), tall, {shape[0], down.outputs(), shape[2], shape[3]});
}

}  // namespace

void lower_by_patches(const GeneralGeometry& geometry, ConvResult result, const Node& node, Lowering& to) {
  OpWriter& ops = to.ops;
  const WindowAxis& rows = geometry.window.rows;
  const WindowAxis& columns = geometry.window.columns;
  const Resample::Taps down = unfolding(rows);
  const Resample::Taps across = unfolding(columns);
  const int64_t groups = geometry.groups;
  const int64_t ins = geometry.in_channels / groups;
  const int64_t outs = geometry.out_channels / groups;

  const auto patches = [&](Value x) {
    return ops.reshape(
        resample_images(ops, to.plain(x), geometry.input_shape(), down, across),
        {geometry.batch, rows.output(), rows.size, columns.output(), columns.size, groups, ins});
  };
  const auto kernel = [&](Value weights) {
    return ops.reshape(to.plain(weights), {rows.size, columns.size, ins, groups, outs});
  };
  const auto grouped = [&](Value y) {
    return ops.reshape(to.plain(y), {geometry.batch, rows.output(), columns.output(), groups, outs});
  };
  const auto product = [&](const char* equation, Output a, Output b, const Shape& shape) {
    return ops.reshape(ops.add("Einsum", {std::vector{a, b}}, {{"equation", equation}}), shape);
  };

  const Value first = node.inputs[0];
  const Value second = node.inputs[1];
  const Shape& shape = to.graph.shape(node.outputs[0]);
  if (result == ConvResult::kOutput) {
    to.bind(node.outputs[0], product("nhawbgi,abigo->nhwgo", patches(first), kernel(second), shape));
  } else if (result == ConvResult::kWeightGradient) {
    to.bind(node.outputs[0], product("nhawbgi,nhwgo->abigo", patches(first), grouped(second), shape));
  } else {
    const Shape unfolded{geometry.batch, down.outputs(), across.outputs(), geometry.in_channels};
    const Output dpatches = product("nhwgo,abigo->nhawbgi", grouped(first), kernel(second), unfolded);
    to.bind(node.outputs[0],
            resample_images(ops, dpatches, unfolded, down.transposed(), across.transposed()));
  }
}

}  // namespace cnnbench::engines::tensorflow
