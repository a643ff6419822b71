#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace cnnbench {

inline constexpr int64_t kMaxImagePixels = 100'000'000;

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  int64_t area() const { return width * height; }
  bool operator==(const ImageSize&) const = default;
};

// A rectangle of pixels.
struct Region {
  int64_t left = 0;
  int64_t top = 0;
  ImageSize size;

  int64_t right() const { return left + size.width; }   // the first column outside
  int64_t bottom() const { return top + size.height; }  // the first row outside
  bool operator==(const Region&) const = default;
};

// Tells a decoder which part of an image of this size to return. It must lie inside, and not be empty. The
// decoder asks before it allocates, so throwing refuses a size.
using ChooseRegion = std::function<Region(ImageSize)>;

inline Region whole_image(ImageSize size) { return {.size = size}; }

// 8-bit RGB pixels. The rows may have margins, because a decoder cannot start or stop at every column.
struct Image {
  ImageSize size;
  int64_t row_bytes = 0;     // from one row to the next
  int64_t margin_bytes = 0;  // before the first pixel
  std::unique_ptr<uint8_t[]> storage;

  const uint8_t* row(int64_t y) const { return storage.get() + y * row_bytes + margin_bytes; }
};

}  // namespace cnnbench
