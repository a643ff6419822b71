#include "input/image.h"

#include <png.h>

#include <array>
#include <csetjmp>
#include <new>

#include "base/text.h"
#include "formats/input_file.h"
#include "input/jpeg/jpeg.h"

namespace cnnbench::input {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, jump_out, ignore_warning)),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
  }
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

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
      read_rows(size.height, row_bytes, image.storage.get());
    });
    return image;
  }

  Mask decode_classes(ImageSize size) {
    const int type = png_get_color_type(png_, info_);
    if ((type != PNG_COLOR_TYPE_PALETTE && type != PNG_COLOR_TYPE_GRAY) ||
        png_get_bit_depth(png_, info_) > 8) {
      throw formats::FormatError(
          "it has several channels or 16 bits, but a mask needs one class number for each pixel");
    }
    Mask mask{.size = size, .classes = std::vector<uint8_t>(size.area())};
    call_libpng([&] {
      png_set_packing(png_);
      read_rows(size.height, size.width, mask.classes.data());
    });
    return mask;
  }

 private:
  void read_rows(int64_t rows, int64_t row_bytes, uint8_t* pixels) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int64_t i = 0; i < passes * rows; ++i) {
      png_read_row(png_, pixels + i % rows * row_bytes, nullptr);
    }
  }

  [[noreturn]] static void jump_out(png_structp png, const char* message) {
    std::array<char, 128>& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, const char* /*message*/) {}

  static void supply_bytes(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) {
      png_error(png, "it ends early");
    }
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), count));
  }

  // libpng's faults come back by a jump, which skips destructors: `calls` must hold no object that has one.
  template <typename Calls>
  void call_libpng(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      throw formats::FormatError(formatted("the PNG cannot be decoded ({})", message_.data()));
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
  PngDecoder decoder(bytes);
  const ImageSize size = decoder.read_header();
  return decoder.decode(size, choose_region(size));
}

namespace {

constexpr std::string_view kJpegSignature = "\xFF\xD8";
constexpr std::string_view kPngSignature = "\x89PNG";

[[noreturn]] void refuse_other_format(std::string_view bytes) {
  struct Signature {
    size_t offset;
    std::string_view bytes;
    std::string_view format;
  };
  constexpr std::array<Signature, 6> kSignatures = {{{0, "GIF8", "GIF"},
                                                     {0, "BM", "BMP"},
                                                     {0, "II*", "TIFF"},
                                                     {0, {"MM\0*", 4}, "TIFF"},
                                                     {8, "WEBP", "WebP"},
                                                     {4, "ftyp", "HEIF or AVIF"}}};
  for (const Signature& signature : kSignatures) {
    if (bytes.size() > signature.offset && bytes.substr(signature.offset).starts_with(signature.bytes)) {
      throw formats::FormatError(
          formatted("the image is a {}, and only JPEG and PNG are read", signature.format));
    }
  }
  throw formats::FormatError(formatted("the image's {} bytes are neither a JPEG nor a PNG", bytes.size()));
}

void require_within_limit(ImageSize size) {
  if (size.area() > kMaxImagePixels) {
    throw formats::FormatError(formatted("the image's {}x{} pixels are over the limit of {} million",
                                         size.width, size.height, kMaxImagePixels / 1'000'000));
  }
}

}  // namespace

Mask decode_mask(std::string_view bytes) {
  if (!bytes.starts_with(kPngSignature)) {
    throw formats::FormatError("it is not a PNG");
  }
  PngDecoder decoder(bytes);
  const ImageSize size = decoder.read_header();
  require_within_limit(size);
  return decoder.decode_classes(size);
}

bool has_image_signature(std::string_view start_of_file) {
  return start_of_file.starts_with(kJpegSignature) || start_of_file.starts_with(kPngSignature);
}

Image decode_image(std::string_view bytes, const ChooseRegion& choose_region, Dct dct) {
  if (!has_image_signature(bytes)) {
    refuse_other_format(bytes);
  }
  const ChooseRegion within_limit = [&](ImageSize size) {
    require_within_limit(size);
    return choose_region(size);
  };
  return bytes.starts_with(kJpegSignature) ? decode_jpeg(bytes, within_limit, dct)
                                           : decode_png(bytes, within_limit);
}

}  // namespace cnnbench::input
