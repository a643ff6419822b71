#pragma once

#include <cstdint>

#include "run/saved_weights.h"
#include "run/step_loop.h"

namespace cnnbench::run {

// Every worker calls these.

// Loads and starts the loop with the chief's saved weights, or else with weights from its seed, and returns
// the global step. Only the chief reads files, so workers need no shared disk.
int64_t start_from(const SavedWeights& saved, StepLoop& loop, const report::Console& console);

// Each replica keeps moving statistics of its own batches, and a checkpoint has the first one's. This gives
// them to all, so that an evaluation scores the same network.
void share_statistics(StepLoop& loop);

// Throws a RunError, which names the replica, unless all have the same bits in their trainable weights.
void require_equal_weights(StepLoop& loop);

}  // namespace cnnbench::run
