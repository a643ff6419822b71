#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "input/image.h"

namespace cnnbench {

inline constexpr int64_t kMaxImagePixels = 100'000'000;
// Every scan passes over the whole image, yet may take only a few bytes. Encoders write about ten.
inline constexpr int kMaxJpegScans = 100;

// Decodes only the region that choose_region(size of the whole image) returns, which must lie inside it and
// not be empty. The pixels are exactly those of a whole decoding with the fast integer DCT and smooth
// upsampling. Grey and CMYK become RGB; orientation tags and colour profiles are ignored.
//
// Throws a FormatError on another format, on an image over the limits, and on a broken JPEG. One that has
// been cut short is broken wherever the region lies.
Image decode_jpeg(std::string_view bytes, const std::function<Region(ImageSize)>& choose_region);

}  // namespace cnnbench
