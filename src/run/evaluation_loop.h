#pragma once

#include <cstdint>

#include "base/clock.h"
#include "run/run.h"

namespace cnnbench {

// Scores the present weights on the validation images, from the first, prints the lines and adds an
// Evaluation to the result. A signal makes the result partial; in training, that evaluation is then dropped.
void evaluate(Run& run, int64_t global_step, const Stopwatch& since_first_step);

}  // namespace cnnbench
