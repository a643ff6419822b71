#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace cnnbench::report {

// For lines of JSON with a fixed form, which are not worth the library's time to compile.

std::string json_string(std::string_view bytes);  // what is not UTF-8 becomes U+FFFD
std::string json_number(double value);            // as Python prints it, but null unless it is finite

// The text of a whole file. NaN and infinity become null, and bytes that are not UTF-8 become U+FFFD.
std::string json_file_text(const nlohmann::ordered_json& json);

}  // namespace cnnbench::report
