#pragma once

#include <png.h>

#include <cstdint>
#include <string>
#include <vector>

namespace cnnbench::input {

struct PngOptions {
  std::vector<uint8_t> pixel = {200, 100, 50};  // these bytes repeat along each row
  int colour_type = PNG_COLOR_TYPE_RGB;
  int bits = 8;
  bool interlaced = false;
};

// Of 9x6 pixels. A palette has the one colour (10, 20, 30), which is transparent.
inline std::string make_png(const PngOptions& options) {
  constexpr int kHeight = 6;
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(reinterpret_cast<const char*>(data), count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, 9, kHeight, options.bits, options.colour_type, static_cast<int>(options.interlaced),
               0, 0);
  png_set_gAMA(png, info, 1.0);  // a decoder that heeded it would change the pixels
  if (options.colour_type == PNG_COLOR_TYPE_PALETTE) {
    const png_color colour = {10, 20, 30};
    const png_byte opacity = 0;
    png_set_PLTE(png, info, &colour, 1);
    png_set_tRNS(png, info, &opacity, 1, nullptr);
  }
  std::vector<uint8_t> row(png_get_rowbytes(png, info));
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = options.pixel[i % options.pixel.size()];
  }
  std::vector<png_bytep> rows(kHeight, row.data());
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_IDENTITY, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

}  // namespace cnnbench::input
