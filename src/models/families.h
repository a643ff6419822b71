#pragma once

#include <vector>

#include "models/model.h"

namespace cnnbench {

// Each is defined in the file of its name, and listed in registry.cpp.
std::vector<Model> resnet_models();
std::vector<Model> trivial_models();

}  // namespace cnnbench
