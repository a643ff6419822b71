#pragma once

#include <string>
#include <vector>

#include "cli/flag_values.h"
#include "models/model.h"

namespace cnnbench {

// Of all data sets, each once.
std::vector<std::string> model_names();

// One of the data set's models, or else the one that the file of that name describes. Throws a UsageError.
Model chosen_model(const FlagValues& flags);

// Of one replica.
int64_t chosen_batch_size(const FlagValues& flags, const Model& model);

// Sets the flags for which the model has defaults of its own, unless they are given.
void adopt_model_defaults(FlagValues& flags);

}  // namespace cnnbench
