#pragma once

#include "cli/flag_values.h"
#include "input/dataset.h"
#include "measure/run_setup.h"
#include "run/input_choice.h"

namespace cnnbench {

const Dataset& chosen_dataset(const FlagValues& flags);
InputKind input_kind(const FlagValues& flags);
InputConfig input_config(const FlagValues& flags);

}  // namespace cnnbench
