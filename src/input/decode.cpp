#include "input/decode.h"

#include <array>

#include "base/format.h"
#include "formats/bytes.h"
#include "input/jpeg/jpeg.h"
#include "input/png.h"

namespace cnnbench {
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
      throw FormatError(formatted("the image is a {}, and only JPEG and PNG are read", signature.format));
    }
  }
  throw FormatError(formatted("the image's {} bytes are neither a JPEG nor a PNG", bytes.size()));
}

}  // namespace

bool has_image_signature(std::string_view start_of_file) {
  return start_of_file.starts_with(kJpegSignature) || start_of_file.starts_with(kPngSignature);
}

Image decode_image(std::string_view bytes, const ChooseRegion& choose_region) {
  if (!has_image_signature(bytes)) {
    refuse_other_format(bytes);
  }
  const ChooseRegion within_limit = [&](ImageSize size) {
    if (size.area() > kMaxImagePixels) {
      throw FormatError(formatted("the image's {}x{} pixels are over the limit of {} million", size.width,
                                  size.height, kMaxImagePixels / 1'000'000));
    }
    return choose_region(size);
  };
  return bytes.starts_with(kJpegSignature) ? decode_jpeg(bytes, within_limit)
                                           : decode_png(bytes, within_limit);
}

}  // namespace cnnbench
