#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

// Values as absl reads them, which is as Python does. Each result is empty if the text is no such value.
std::optional<bool> parse_boolean(std::string_view text);     // true, t, 1, false, f, 0, in any case
std::optional<int64_t> parse_integer(std::string_view text);  // also 0x1F, 0o17 and 1_000; 010 is ten
std::optional<double> parse_real(std::string_view text);      // also 1e-4, inf and nan

// The trimmed items between commas. Blank text has none.
std::vector<std::string> parse_list(std::string_view text);

}  // namespace cnnbench
