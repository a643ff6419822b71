#pragma once

#include <string_view>

#include "base/shape.h"
#include "formats/wire_writer.h"

// TensorFlow's TensorShapeProto.

namespace cnnbench {

WireWriter shape_message(const Shape& shape);
// Throws a FormatError. The sizes are as the message gives them: any may be negative or huge.
Shape parse_shape_message(std::string_view message);

}  // namespace cnnbench
