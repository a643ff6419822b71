#pragma once

#include "cli/command.h"

namespace cnnbench {

// The AlexNet and OverFeat scripts of convnet-benchmarks.
Command convnet_command();

}  // namespace cnnbench
