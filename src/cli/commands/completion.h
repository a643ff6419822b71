#pragma once

#include "cli/command.h"

namespace cnnbench {

Command completion_command();

}  // namespace cnnbench
