#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

// "1.72 GiB", "512 bytes"
std::string format_bytes(int64_t bytes);

std::string join(std::span<const std::string> words, std::string_view separator);

// Keeps empty fields, so there is always one more than there are separators.
std::vector<std::string> split(std::string_view text, char separator);

// Without ASCII white space at either end.
std::string_view trim(std::string_view text);

// Changes only ASCII letters.
std::string lower_case(std::string_view text);

// What the C library says of an errno value.
std::string describe_errno(int code);

}  // namespace cnnbench
