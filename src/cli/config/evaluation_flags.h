#pragma once

#include "cli/flag_values.h"
#include "measure/run_setup.h"
#include "run/evaluation_config.h"

namespace cnnbench {

// `setup` is the run's own: that of the training, or under --eval that of the evaluation.
EvaluationConfig evaluation_config(const FlagValues& flags, const RunSetup& setup);

}  // namespace cnnbench
