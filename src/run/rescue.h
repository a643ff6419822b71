#pragma once

#include "run/run.h"

namespace cnnbench {

// After the job has failed and the watchers have been told, saves what they have not: the chief's
// --save_weights, or the checkpoint of a chief that is lost. Reports its own failures, and throws none.
void rescue_training(Run& run, const TimedStep& last_step);

}  // namespace cnnbench
