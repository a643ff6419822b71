#pragma once

#include <string>

namespace cnnbench {

// The calendar's time, for logs. It can jump, so durations come from a Stopwatch.

double unix_seconds();

std::string utc_timestamp();  // "2018-11-09T17:04:05.123456Z"

}  // namespace cnnbench
