#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "cli/flag_values.h"
#include "engines/registry.h"
#include "measure/run_setup.h"

namespace cnnbench {

// The user's own build of it. Empty if they name none.
std::filesystem::path framework_library(const FlagValues& flags, const Framework& framework);

// That of the first replica.
EngineConfig engine_config(const FlagValues& flags, const std::string& precision, bool on_gpu);

void choose_kernels(const FlagValues& flags, EngineConfig& engine,
                    const std::function<void(const std::string&)>& note);

// Loads the framework behind the engine, if it has one and this is no dry run, to name it in `setup`.
void name_framework(const FlagValues& flags, const EngineConfig& engine, RunSetup& setup);

}  // namespace cnnbench
