#pragma once

#include <format>
#include <string>
#include <string_view>

namespace cnnbench {

std::string format_arguments(std::string_view pattern, std::format_args arguments);

// std::format, with its machinery compiled once: calling that directly adds seconds to each file's build.
template <typename... Arguments>
std::string formatted(std::format_string<Arguments...> pattern, Arguments&&... arguments) {
  return format_arguments(pattern.get(), std::make_format_args(arguments...));
}

}  // namespace cnnbench
