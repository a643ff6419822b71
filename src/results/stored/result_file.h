#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "results/stored/stored_result.h"

namespace cnnbench {

// Empty if this is JSON of some other kind. Throws a RunError that gives the reason and the remedy, and
// leaves it to the caller to name the file.
std::optional<StoredResult> parse_result_file(std::string_view text, bool keep_diverged);

// A result file for a run that was read from a log. Parsing it gives the same facts and figures.
std::string format_imported_result(const StoredResult& result);

}  // namespace cnnbench
