#pragma once

#include <string>

#include "measure/result.h"

namespace cnnbench::report {

// Rises only if a key has to change its meaning. New keys leave it alone.
inline constexpr int kResultSchemaVersion = 1;

// The result file, whose keys docs/formats.md describes. A key that has been released keeps its meaning.
std::string format_result_json(const measure::Result& result);

}  // namespace cnnbench::report
