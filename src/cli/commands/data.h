#pragma once

#include <vector>

#include "cli/command.h"

namespace cnnbench {

// convert_images, check_data and time_input.
std::vector<Command> data_commands();

}  // namespace cnnbench
