#include "input/resize.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace cnnbench {
namespace {

// Red, green, blue and a spare lane: the vector width that every CPU has.
using Pixel = float __attribute__((vector_size(16)));

// The two input rows, or columns, that one of the output blends.
struct Blend {
  int64_t first = 0;
  int64_t second = 0;
  float second_share = 0;
};

Blend blend_at(int64_t index, int64_t input_size, int64_t output_size) {
  // In single precision, like TensorFlow's, so that the same pixels are chosen.
  const float position = index * (static_cast<float>(input_size) / output_size);
  const int64_t first = std::min(static_cast<int64_t>(position), input_size - 1);
  return {.first = first, .second = std::min(first + 1, input_size - 1), .second_share = position - first};
}

void blend_rows(const Image& image, const Blend& rows, const ResizeOptions& options,
                float* __restrict blended) {
  const uint8_t* first = image.row(rows.first);
  const uint8_t* second = image.row(rows.second);
  const float second_weight = options.scale * rows.second_share;
  const float first_weight = options.scale - second_weight;
  const float offset = options.offset;
  const int64_t values = image.size.width * 3;
  for (int64_t i = 0; i < values; ++i) {
    blended[i] = first[i] * first_weight + second[i] * second_weight + offset;
  }
}

Pixel blend_columns(const float* row, const Blend& columns) {
  Pixel first;
  Pixel second;
  std::memcpy(&first, row + columns.first * 3, sizeof(Pixel));
  std::memcpy(&second, row + columns.second * 3, sizeof(Pixel));
  return first + (second - first) * columns.second_share;
}

}  // namespace

void resize_bilinear(const Image& image, const ResizeOptions& options, std::span<float> output) {
  const int64_t side = options.side;
  const int64_t width = image.size.width;
  std::vector<Blend> columns(side);
  for (int64_t x = 0; x < side; ++x) {
    columns[x] = blend_at(x, width, side);
    if (options.mirror) {
      columns[x].first = width - 1 - columns[x].first;
      columns[x].second = width - 1 - columns[x].second;
    }
  }

  std::vector<float> blended(width * 3 + 1);  // one more for the last pixel's spare lane
  float* next = output.data();
  for (int64_t y = 0; y < side; ++y) {
    blend_rows(image, blend_at(y, image.size.height, side), options, blended.data());
    // Each spare lane is overwritten by the next pixel. The last one would land in another thread's image.
    for (int64_t x = 0; x < side - 1; ++x, next += 3) {
      const Pixel pixel = blend_columns(blended.data(), columns[x]);
      std::memcpy(next, &pixel, sizeof(Pixel));
    }
    const Pixel last = blend_columns(blended.data(), columns.back());
    std::memcpy(next, &last, 3 * sizeof(float));
    next += 3;
  }
}

}  // namespace cnnbench
