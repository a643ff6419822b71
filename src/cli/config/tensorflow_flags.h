#pragma once

#include <optional>
#include <string>

#include "cli/flag_values.h"
#include "engines/registry.h"

namespace cnnbench {

TensorFlowOptions tensorflow_options(const FlagValues& flags, bool on_gpu);

// Set if the images cannot be laid out as --data_format says.
std::optional<std::string> note_on_tensorflow_layout(const FlagValues& flags, DataFormat layout);

}  // namespace cnnbench
