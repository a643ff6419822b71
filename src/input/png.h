#pragma once

#include <string_view>

#include "input/image.h"

namespace cnnbench {

// Any kind of PNG becomes 8-bit RGB, as stored: transparency, gamma and colour profiles are ignored, and
// 16-bit samples keep their high byte. Throws a FormatError if it is broken, wherever the region lies.
Image decode_png(std::string_view bytes, const ChooseRegion& choose_region);

}  // namespace cnnbench
