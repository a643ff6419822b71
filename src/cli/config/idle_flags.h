#pragma once

#include <string>
#include <vector>

#include "cli/flag_values.h"

namespace cnnbench {

// One note for each flag that asks for something and will not get it: any flag that never has an effect,
// and any other whose Flag::acts does not hold, if it is off its default or tunes TensorFlow.
std::vector<std::string> notes_on_idle_flags(const FlagValues& flags);

}  // namespace cnnbench
