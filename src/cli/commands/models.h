#pragma once

#include "cli/command.h"

namespace cnnbench {

Command models_command();
Command layers_command();

}  // namespace cnnbench
