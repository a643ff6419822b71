#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace cnnbench::input {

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

// Any kind of PNG becomes 8-bit RGB, as stored: transparency, gamma and colour profiles are ignored, and
// 16-bit samples keep their high byte. Throws a FormatError if it is broken, wherever the region lies.
Image decode_png(std::string_view bytes, const ChooseRegion& choose_region);

// A class for each pixel, row by row.
struct Mask {
  ImageSize size;
  std::vector<uint8_t> classes;
};

// The palette indices or the grey levels of a PNG. Throws a FormatError on any other image.
Mask decode_mask(std::string_view bytes);

// A JPEG's inverse DCT. TensorFlow's benchmarks use the fast one, and Pillow the accurate one.
enum class Dct : uint8_t { kFast, kAccurate };

inline constexpr int64_t kSignatureBytes = 4;

// Whether a file that starts with these bytes is of a format that decode_image knows.
bool has_image_signature(std::string_view start_of_file);

// A JPEG or a PNG, told apart by its bytes. Throws a FormatError on another format, on an image over the
// limits, and on a broken one.
Image decode_image(std::string_view bytes, const ChooseRegion& choose_region = whole_image,
                   Dct dct = Dct::kFast);

}  // namespace cnnbench::input
