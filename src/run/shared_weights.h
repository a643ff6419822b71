#pragma once

#include "run/run.h"
#include "run/saved_weights.h"

namespace cnnbench {

// Every worker calls these.

// Gives all replicas the chief's saved weights, or else weights from its seed. Only
// the chief reads files, so workers need no shared disk.
void set_weights(Run& run, const SavedWeights& saved);

// Each replica keeps moving statistics of its own batches, and a checkpoint has the first one's. This gives
// them to all, so that an evaluation scores the same network.
void share_statistics(Run& run);

// Throws a RunError, which names the replica, unless all have the same bits in their trainable weights.
void require_equal_weights(Run& run);

}  // namespace cnnbench
