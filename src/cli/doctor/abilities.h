#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/doctor/check.h"

namespace cnnbench {

// The engines, precisions, transports and launchers that work here. It builds nothing.
Checks check_abilities();

// The first word of the children that it starts, and what they do with the others.
inline constexpr std::string_view kProbeCall = "internal:probe";
[[noreturn]] void answer_probe_call(std::span<const std::string> arguments);

}  // namespace cnnbench
