#include "engines/cpu/products/winograd_grid.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace cnnbench::cpu {
namespace {

using Line = WinogradGrid::Line;
using Scheme = simd::WinogradScheme;

// The input or the output images, along one axis.
struct Side {
  int64_t pixels;
  int64_t period;   // from one image of a mosaic to the next
  int64_t advance;  // from one tile to the next
  Line cells;       // of the first tile; negative in the padding
};

Line counting_from(int64_t first) {
  Line cells;
  std::iota(cells.begin(), cells.end(), first);
  return cells;
}

class TiledAxis {
 public:
  TiledAxis(Scheme scheme, const WindowAxis& axis) {
    const int64_t outputs =
        simd::sizes_of(scheme == Scheme::kStridedBack ? Scheme::kStrided : scheme).outputs;
    const int64_t period = divide_up(axis.input + std::max(axis.pad_before, axis.pad_after), axis.stride);
    input_ = {axis.input, period * axis.stride, outputs * axis.stride, counting_from(-axis.pad_before)};
    output_ = {axis.output(), period, outputs, counting_from(0)};
    if (scheme == Scheme::kStrided) {
      std::ranges::stable_partition(input_.cells,
                                    [&](int64_t cell) { return (cell + axis.pad_before) % 2 == 0; });
    } else if (scheme == Scheme::kStridedBack) {
      // Pixel 2 * i - pad of dx meets dy[i - 1] and dy[i] through the outer taps, and the next pixel dy[i]
      // alone.
      std::swap(input_, output_);
      const int64_t outer = divide_up(axis.pad_before, 2);
      const int64_t middle = axis.pad_before / 2;
      input_.cells = counting_from(outer - 1);
      for (int64_t cell = 0; cell < outputs; ++cell) {
        input_.cells[outputs + 1 + cell] = middle + cell;
        output_.cells[cell] = 2 * (outer + cell) - axis.pad_before;
        output_.cells[outputs + cell] = 2 * (middle + cell) + 1 - axis.pad_before;
      }
    }
  }

  const Side& input() const { return input_; }
  const Side& output() const { return output_; }

  int64_t tiles(int64_t images) const {
    return std::min(images * tiles_per_image(),
                    divide_up((images - 1) * output_.period + output_.pixels, output_.advance));
  }

  // The steps are in pixels, from one cell to the next and from one image to the next.
  Line pixels_of(const Side& side, int64_t tile, int64_t images, int64_t pixel_step,
                 int64_t image_step) const {
    const bool mosaic = tiles(images) < images * tiles_per_image();
    Line pixels;
    std::ranges::transform(side.cells, pixels.begin(), [&](int64_t cell) {
      const int64_t place = (mosaic ? tile : tile % tiles_per_image()) * side.advance + cell;
      const int64_t image = mosaic ? place / side.period : tile / tiles_per_image();
      const int64_t within = mosaic ? place % side.period : place;
      return place >= 0 && within < side.pixels && image < images ? image * image_step + within * pixel_step
                                                                  : simd::kNoCell;
    });
    return pixels;
  }

 private:
  int64_t tiles_per_image() const { return divide_up(output_.pixels, output_.advance); }

  Side input_;
  Side output_;
};

struct Mosaic {
  explicit Mosaic(const WinogradProblem& problem)
      : batch(problem.geometry.batch),
        rows(problem.scheme, problem.geometry.window.rows),
        columns(problem.scheme, problem.geometry.window.columns) {
    constexpr int64_t kMostAbreast = 4;
    for (int64_t images = 2; images <= kMostAbreast; ++images) {
      if (batch % images == 0 && tiles_with(images) < tiles_with(abreast)) {
        abreast = images;
      }
    }
  }

  int64_t tiles_with(int64_t images_abreast) const {
    return rows.tiles(batch / images_abreast) * columns.tiles(images_abreast);
  }

  int64_t batch;
  TiledAxis rows;
  TiledAxis columns;
  int64_t abreast = 1;
};

WindowAxis reverse(const WindowAxis& axis) {
  return {.input = axis.output(),
          .size = axis.size,
          .pad_before = axis.size - 1 - axis.pad_before,
          .pad_after = axis.size - 1 - axis.pad_after};
}

}  // namespace

std::optional<WinogradProblem> WinogradProblem::of(const ConvGeometry& geometry, bool small_tiles,
                                                   Precision precision) {
  const auto has_window = [&](int64_t size, int64_t stride) {
    const auto& [rows, columns] = geometry.window;
    return rows.size == size && columns.size == size && rows.stride == stride && columns.stride == stride;
  };
  if (has_window(3, 1)) {
    return WinogradProblem{small_tiles ? Scheme::kTwoOfThree : Scheme::kFourOfThree, geometry, precision};
  }
  if (!small_tiles && (has_window(5, 1) || has_window(3, 2))) {
    return WinogradProblem{has_window(5, 1) ? Scheme::kTwoOfFive : Scheme::kStrided, geometry, precision};
  }
  return std::nullopt;
}

WinogradProblem WinogradProblem::reversed() const {
  const bool strided = scheme == Scheme::kStrided;
  const Window& window = geometry.window;
  return {strided ? Scheme::kStridedBack : scheme,
          {.batch = geometry.batch,
           .in_channels = geometry.out_channels,
           .out_channels = geometry.in_channels,
           .window = strided ? window : Window{reverse(window.rows), reverse(window.columns)}},
          precision};
}

simd::CellOffsets WinogradGrid::Square::offsets(int64_t pitch) const {
  simd::CellOffsets cells;
  for (int64_t i = 0; i < side; ++i) {
    for (int64_t j = 0; j < side; ++j) {
      cells[i * side + j] = rows[i] * pitch + columns[j] * pitch;
    }
  }
  return cells;
}

WinogradGrid::WinogradGrid(const WinogradProblem& problem) : sizes_(simd::sizes_of(problem.scheme)) {
  const auto [batch, rows, columns, abreast] = Mosaic(problem);
  const int64_t input_image = rows.input().pixels * columns.input().pixels;
  const int64_t output_image = rows.output().pixels * columns.output().pixels;
  const int64_t deep = batch / abreast;
  for (int64_t tile = 0; tile < rows.tiles(deep); ++tile) {
    down_.push_back(
        {rows.pixels_of(rows.input(), tile, deep, columns.input().pixels, abreast * input_image),
         rows.pixels_of(rows.output(), tile, deep, columns.output().pixels, abreast * output_image)});
  }
  for (int64_t tile = 0; tile < columns.tiles(abreast); ++tile) {
    across_.push_back({columns.pixels_of(columns.input(), tile, abreast, 1, input_image),
                       columns.pixels_of(columns.output(), tile, abreast, 1, output_image)});
  }
}

int64_t WinogradGrid::count_tiles(const WinogradProblem& problem) {
  const Mosaic mosaic(problem);
  return mosaic.tiles_with(mosaic.abreast);
}

}  // namespace cnnbench::cpu
