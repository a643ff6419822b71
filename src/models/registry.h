#pragma once

#include <span>
#include <string_view>

#include "models/model.h"

namespace cnnbench {

std::span<const Model> all_models();

// Null if the dataset has no such model. One name may mean different networks in different datasets.
const Model* find_model(std::string_view dataset, std::string_view name);

}  // namespace cnnbench
