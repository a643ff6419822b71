#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "measure/warning.h"

namespace cnnbench {

// What all that write or read result files share.

// Rises only if a key has to change its meaning. New keys leave it alone.
inline constexpr int kResultSchemaVersion = 1;

template <typename T>
nlohmann::ordered_json value_or_null(const std::optional<T>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

// For what is empty or 0 when it is not known.
template <typename T>
nlohmann::ordered_json known_or_null(const T& value) {
  return value != T() ? nlohmann::ordered_json(value) : nlohmann::ordered_json();
}

nlohmann::ordered_json warnings_json(const std::vector<Warning>& warnings);

// A whole file. What is not finite becomes null, and bytes that are not UTF-8, as a path may hold, U+FFFD.
std::string json_file_text(const nlohmann::ordered_json& json);

}  // namespace cnnbench
