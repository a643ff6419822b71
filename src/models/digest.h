#pragma once

#include <cstdint>
#include <string>

#include "models/model.h"

namespace cnnbench {

// 16 hex digits that follow from the network's layers, their settings, shapes and connections, and the names
// of its variables. The model's name, batch size, data format, initial weights and learning rate have no
// part. Results and checkpoints store it, so a network has to keep its digest in every release.
std::string network_digest(const Model& model, int64_t classes);

}  // namespace cnnbench
