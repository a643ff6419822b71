#pragma once

#include <string>
#include <string_view>

namespace cnnbench {

// For lines of JSON with a fixed form, which are not worth the library's time to compile.

std::string json_string(std::string_view bytes);  // what is not UTF-8 becomes U+FFFD
std::string json_number(double value);            // as Python prints it, but null unless it is finite

}  // namespace cnnbench
