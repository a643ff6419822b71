#pragma once

#include "cli/command.h"

namespace cnnbench {

Command mpirun_command();

}  // namespace cnnbench
