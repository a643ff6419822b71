#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/flag_values.h"
#include "input/dataset.h"
#include "measure/run_setup.h"
#include "measure/warning.h"
#include "run/input_choice.h"

namespace cnnbench {

// Turns --data_name=synthetic into what it means, and returns a note on that. Throws a UsageError with
// --data_dir.
std::optional<std::string> translate_data_name(FlagValues& flags);

// Lists and counts the splits that the run reads, for chosen_dataset() and input_config() to use. Returns the
// signs that they are not whole. A split that cannot be listed fails later, when the run opens it.
std::vector<Warning> survey_data(const FlagValues& flags,
                                 const std::function<void(const std::string&)>& note);

// With the sizes that the last survey_data() found in --data_dir, or else the standard ones.
Dataset chosen_dataset(const FlagValues& flags);
InputKind input_kind(const FlagValues& flags);
InputConfig input_config(const FlagValues& flags);

}  // namespace cnnbench
