#include "engines/cuda/lowering/conv_layout.h"

#include <algorithm>

#include "engines/cuda/lowering/site.h"
#include "engines/cuda/pass_names.h"

namespace cnnbench::engines::cuda {
namespace {

// SAME may pad one cell more after the image than before it. Often no window reaches that cell. Padding
// as wide as the window is not left to cuDNN, since not all its algorithms take that.
bool pads_evenly(const WindowAxis& axis) {
  WindowAxis even = axis;
  even.pad_after = axis.pad_before;
  return axis.pad_before >= 0 && axis.pad_before < axis.span() &&
         axis.input + 2 * axis.pad_before >= axis.span() && even.output() == axis.output();
}

// The axis over an image that holds its own padding, with `fold` cells made one.
Axis padded_beforehand(const WindowAxis& axis, int fold) {
  const int output = to_int(axis.output());
  const int size = to_int(divide_up(axis.size, fold));
  const int stride = to_int(axis.stride / fold);
  const int dilation = to_int(axis.dilation);
  return {.input = (output - 1) * stride + (size - 1) * dilation + 1,
          .output = output,
          .size = size,
          .stride = stride,
          .dilation = dilation};
}

// A first layer has 3 channels, where tensor cores want 8 or more. With a stride, the pixels between two
// windows can be made channels, which leaves a stride of 1 and fewer zeros to multiply.
int fold_of(const GeneralGeometry& geometry, const Target& target) {
  const auto& [rows, columns] = geometry.window;
  const bool pays = geometry.in_channels <= 4 && geometry.groups == 1 && !geometry.window.is_dilated() &&
                    rows.stride == columns.stride && std::min(rows.size, columns.size) >= rows.stride;
  return pays && target.runs(kFoldStride) ? to_int(rows.stride) : 1;
}

}  // namespace

ConvLayout conv_layout(const GeneralGeometry& geometry, const Target& target) {
  const auto& [rows, columns] = geometry.window;
  const int fold = fold_of(geometry, target);
  const bool own_padding = fold > 1 || !pads_evenly(rows) || !pads_evenly(columns);
  const Axis down = own_padding ? padded_beforehand(rows, fold) : axis_of(rows);
  const Axis across = own_padding ? padded_beforehand(columns, fold) : axis_of(columns);
  const int groups = to_int(geometry.groups);
  const int lanes = groups > 1 ? 1 : lanes_of(target.precision);  // more channels would shift the groups
  const int ins = to_int(geometry.in_channels);
  const int outs = to_int(geometry.out_channels);
  const int padded_ins = to_int(round_up(ins * fold * fold, lanes));
  const int padded_outs = to_int(round_up(outs, lanes));

  ConvLayout layout{.problem = {.type = target.precision,
                                .tf32 = target.tf32,
                                .in_channels = padded_ins,
                                .out_channels = padded_outs,
                                .groups = groups,
                                .down = down,
                                .across = across},
                    .input = {.plain = {to_int(rows.input), to_int(columns.input), ins},
                              .padded = {down.input, across.input, padded_ins},
                              .top = own_padding ? to_int(rows.pad_before) : 0,
                              .left = own_padding ? to_int(columns.pad_before) : 0,
                              .fold = fold},
                    .kernel = {.plain = {to_int(rows.size), to_int(columns.size), ins / groups},
                               .padded = {down.size, across.size, padded_ins / groups},
                               .fold = fold},
                    .output = {.plain = {down.output, across.output, outs},
                               .padded = {down.output, across.output, padded_outs}}};

  const int64_t image = std::max(elements_of(layout.input.padded), elements_of(layout.output.padded));
  int64_t batch = std::clamp<int64_t>(target.device.most_conv_elements / image, 1, geometry.batch);
  while (geometry.batch % batch != 0) {
    --batch;
  }
  layout.problem.batch = to_int(batch);
  layout.parts = geometry.batch / batch;
  return layout;
}

bool is_trivial(const Embedding& embedding) {
  const auto& [plain, padded, top, left, fold] = embedding;
  return plain.height == padded.height && plain.width == padded.width && plain.channels == padded.channels &&
         top == 0 && left == 0 && fold == 1;
}

}  // namespace cnnbench::engines::cuda
