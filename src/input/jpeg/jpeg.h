#pragma once

#include <string_view>

#include "input/image.h"

namespace cnnbench::input {

// Every scan passes over the whole image, yet may take only a few bytes. Encoders write about ten.
inline constexpr int kMaxJpegScans = 100;

// Decodes only the chosen region. The pixels are exactly those of a whole decoding with that integer DCT
// and smooth upsampling. Grey and CMYK become RGB; orientation tags and colour profiles are ignored.
//
// Throws a FormatError on a broken JPEG. One that has been cut short is broken wherever the region lies.
Image decode_jpeg(std::string_view bytes, const ChooseRegion& choose_region, Dct dct = Dct::kFast);

}  // namespace cnnbench::input
