#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace cnnbench {

// Refuses a document that is far deeper or larger than any that we write. Throws a RunError that gives the
// reason and the remedy, and leaves it to the caller to name the file.
nlohmann::ordered_json parse_modest_json(std::string_view text);

}  // namespace cnnbench
