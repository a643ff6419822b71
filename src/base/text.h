#pragma once

#include <charconv>
#include <cstdint>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::inline base {

std::string format_arguments(std::string_view pattern, std::format_args arguments);

// std::format, with its machinery compiled once: calling that directly adds seconds to each file's build.
template <typename... Arguments>
std::string formatted(std::format_string<Arguments...> pattern, Arguments&&... arguments) {
  return format_arguments(pattern.get(), std::make_format_args(arguments...));
}

// "1.72 GiB", "512 bytes"
std::string format_bytes(int64_t bytes);

std::string join(std::span<const std::string> words, std::string_view separator);

// Keeps empty fields, so there is always one more than there are separators.
std::vector<std::string> split(std::string_view text, char separator);

// Without ASCII white space at either end.
std::string_view trim(std::string_view text);

// Changes only ASCII letters.
std::string lower_case(std::string_view text);

// Empty unless all of the text is an integer that fits the type. It may have no space and no plus sign.
template <typename Integer>
std::optional<Integer> integer_from(std::string_view text, int base = 10) {
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// What the C library says of an errno value.
std::string describe_errno(int code);

// "Did you mean <prefix><candidate>? " for the candidate that `word` is most likely a slip for, or the
// start or a part of. Empty if none comes close.
std::string did_you_mean(std::string_view word, std::span<const std::string> candidates,
                         std::string_view prefix = "");

}  // namespace cnnbench::inline base
