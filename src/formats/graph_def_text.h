#pragma once

#include <string>
#include <string_view>

namespace cnnbench::formats {

// A binary GraphDef in protobuf's text form, without debug information. Throws a FormatError.
std::string format_graph_def(std::string_view bytes);

}  // namespace cnnbench::formats
