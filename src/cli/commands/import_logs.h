#pragma once

#include "cli/command.h"

namespace cnnbench {

Command import_logs_command();

}  // namespace cnnbench
