#pragma once

#include "cli/command.h"

namespace cnnbench {

Command time_input_command();

}  // namespace cnnbench
