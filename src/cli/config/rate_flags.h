#pragma once

#include <cstdint>

#include "cli/config/topology.h"
#include "cli/flag_values.h"
#include "graph/rate_schedule.h"
#include "models/model.h"

namespace cnnbench {

// The schedule that the flags give, else the model's own. `batch_size` is one replica's. Throws a
// UsageError if the rate flags do not fit together.
RateSchedule chosen_rate(const FlagValues& flags, const Model& model, int64_t batch_size,
                         const Topology& topology);

}  // namespace cnnbench
