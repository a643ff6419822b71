#pragma once

#include <string_view>

namespace cnnbench {

std::string_view version();  // "0.1.0"

}  // namespace cnnbench
