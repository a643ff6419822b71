#include "engines/cpu/products/winograd_grid.h"

#include <algorithm>

namespace cnnbench::cpu {
namespace {

using simd::kWinogradOutputs;

// From one image of a mosaic to the next.
int64_t period_of(const WindowAxis& axis) { return axis.input + std::max(axis.pad_before, axis.pad_after); }

int64_t tiles_apart(const WindowAxis& axis, int64_t images) {
  return images * divide_up(axis.output(), kWinogradOutputs);
}

int64_t tiles_along(const WindowAxis& axis, int64_t images) {
  return std::min(tiles_apart(axis, images),
                  divide_up((images - 1) * period_of(axis) + axis.output(), kWinogradOutputs));
}

int64_t tiles_with(const ConvGeometry& geometry, int64_t abreast) {
  return tiles_along(geometry.window.rows, geometry.batch / abreast) *
         tiles_along(geometry.window.columns, abreast);
}

int64_t images_abreast(const ConvGeometry& geometry) {
  int64_t best = 1;
  for (int64_t abreast = 2; abreast <= kWinogradOutputs; ++abreast) {
    if (geometry.batch % abreast == 0 && tiles_with(geometry, abreast) < tiles_with(geometry, best)) {
      best = abreast;
    }
  }
  return best;
}

template <size_t Side>
simd::CellOffsets cross(const std::array<int64_t, Side>& rows, const std::array<int64_t, Side>& columns,
                        int64_t pitch) {
  simd::CellOffsets cells;
  for (size_t i = 0; i < Side; ++i) {
    for (size_t j = 0; j < Side; ++j) {
      cells[i * Side + j] = rows[i] * pitch + columns[j] * pitch;
    }
  }
  return cells;
}

}  // namespace

WinogradGrid::WinogradGrid(const ConvGeometry& geometry) {
  const auto& [rows, columns] = geometry.window;
  const int64_t abreast = images_abreast(geometry);
  const int64_t input_image = rows.input * columns.input;
  const int64_t output_image = rows.output() * columns.output();
  down_ = cut(rows, geometry.batch / abreast, {columns.input, abreast * input_image},
              {columns.output(), abreast * output_image});
  across_ = cut(columns, abreast, {1, input_image}, {1, output_image});
}

int64_t WinogradGrid::count_tiles(const ConvGeometry& geometry) {
  return tiles_with(geometry, images_abreast(geometry));
}

std::vector<WinogradGrid::Span> WinogradGrid::cut(const WindowAxis& axis, int64_t images, Steps input,
                                                  Steps output) {
  std::vector<Span> spans(tiles_along(axis, images));
  const bool mosaic = std::ssize(spans) < tiles_apart(axis, images);
  for (int64_t tile = 0; tile < std::ssize(spans); ++tile) {
    const auto pixel_at = [&](int64_t cell, int64_t side, Steps steps) {
      const int64_t per_image = tiles_apart(axis, 1);
      const int64_t place = (mosaic ? tile : tile % per_image) * kWinogradOutputs + cell;
      const int64_t image = mosaic ? place / period_of(axis) : tile / per_image;
      const int64_t within = mosaic ? place % period_of(axis) : place;
      return place >= 0 && within < side && image < images ? image * steps.image + within * steps.pixel
                                                           : simd::kNoCell;
    };
    for (int64_t cell = 0; cell < simd::kWinogradInputs; ++cell) {
      spans[tile].inputs[cell] = pixel_at(cell - axis.pad_before, axis.input, input);
    }
    for (int64_t cell = 0; cell < kWinogradOutputs; ++cell) {
      spans[tile].outputs[cell] = pixel_at(cell, axis.output(), output);
    }
  }
  return spans;
}

simd::CellOffsets WinogradGrid::inputs_of(int64_t tile, int64_t pitch) const {
  return cross(down_[tile / across_.size()].inputs, across_[tile % across_.size()].inputs, pitch);
}

simd::CellOffsets WinogradGrid::outputs_of(int64_t tile, int64_t pitch) const {
  return cross(down_[tile / across_.size()].outputs, across_[tile % across_.size()].outputs, pitch);
}

}  // namespace cnnbench::cpu
