#pragma once

#include "run/run.h"

namespace cnnbench {

// The warm-up, the timed steps that are left to do, and the evaluations among and after them. Also for
// forward passes alone. A signal ends it after the step under way, and makes the result partial.
void train(Run& run);

}  // namespace cnnbench
