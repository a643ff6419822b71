#pragma once

#include <string>

#include "measure/result.h"

namespace cnnbench::report {

// What a finished run prints on standard error, in this order. None of it says "images/sec", because scripts
// search both streams for that. No text ends with a line break but the profile.

std::string format_profile(const measure::Profile& profile);        // two tables: by kind of op, and by layer
std::string format_cluster_summary(const measure::Result& result);  // needs Result::cluster
std::string format_gpu_summary(const measure::Result& result);      // needs Result::gpu
std::string format_summary(const measure::Result& result);
std::string format_explanation(const measure::Result& result);  // the interval, the burn-in and the verdict

}  // namespace cnnbench::report
