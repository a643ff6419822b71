#pragma once

#include <string>

#include "measure/result.h"

namespace cnnbench {

// The result file, whose keys docs/formats.md describes. A key that has been released keeps its meaning.
std::string format_result_json(const Result& result);

}  // namespace cnnbench
