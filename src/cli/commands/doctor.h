#pragma once

#include "cli/command.h"

namespace cnnbench {

Command doctor_command();

}  // namespace cnnbench
