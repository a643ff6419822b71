#pragma once

#include <cstdint>
#include <string_view>

#include "input/image.h"

namespace cnnbench {

inline constexpr int64_t kSignatureBytes = 4;

// Whether a file that starts with these bytes is of a format that decode_image knows.
bool has_image_signature(std::string_view start_of_file);

// A JPEG or a PNG, told apart by its bytes. Throws a FormatError on another format, on an image over the
// limits, and on a broken one.
Image decode_image(std::string_view bytes, const ChooseRegion& choose_region = whole_image);

}  // namespace cnnbench
