#pragma once

#include <string>
#include <vector>

#include "cli/flag_values.h"
#include "models/model.h"

namespace cnnbench {

// Of all data sets, each once.
std::vector<std::string> model_names();

// Throws a UsageError that lists the data set's models if --model is not one.
const Model& chosen_model(const FlagValues& flags);

}  // namespace cnnbench
