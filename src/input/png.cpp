#include "input/png.h"

#include <png.h>

#include <array>
#include <csetjmp>
#include <new>

#include "base/format.h"
#include "formats/bytes.h"

namespace cnnbench {
namespace {

class Decoder {
 public:
  explicit Decoder(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, jump_out, ignore_warning)),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
  }
  ~Decoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  ImageSize read_header() {
    call_libpng([&] {
      png_set_read_fn(png_, this, supply_bytes);
      // Skips the chunks that hold no pixels. Compressed text could otherwise take any amount of time.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    return {.width = png_get_image_width(png_, info_), .height = png_get_image_height(png_, info_)};
  }

  // Each row is coded from the one above, and each pass of an interlaced image adds to all, so all are kept.
  Image decode(ImageSize size, const Region& region) {
    const int64_t row_bytes = size.width * 3;
    Image image{.size = region.size,
                .row_bytes = row_bytes,
                .margin_bytes = region.top * row_bytes + region.left * 3,
                .storage = std::make_unique_for_overwrite<uint8_t[]>(row_bytes * size.height)};
    call_libpng([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int64_t i = 0; i < passes * size.height; ++i) {
        png_read_row(png_, image.storage.get() + i % size.height * row_bytes, nullptr);
      }
    });
    return image;
  }

 private:
  [[noreturn]] static void jump_out(png_structp png, const char* message) {
    std::array<char, 128>& kept = static_cast<Decoder*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, const char* /*message*/) {}

  static void supply_bytes(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& rest = static_cast<Decoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) {
      png_error(png, "it ends early");
    }
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), count));
  }

  // libpng's faults come back by a jump, which skips destructors: `calls` must hold no object that has one.
  template <typename Calls>
  void call_libpng(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      throw FormatError(formatted("the PNG cannot be decoded ({})", message_.data()));
    }
    calls();
  }

  std::string_view rest_;
  std::array<char, 128> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png(std::string_view bytes, const ChooseRegion& choose_region) {
  Decoder decoder(bytes);
  const ImageSize size = decoder.read_header();
  return decoder.decode(size, choose_region(size));
}

}  // namespace cnnbench
