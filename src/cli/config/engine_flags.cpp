#include "cli/config/engine_flags.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "cli/config/device_flags.h"
#include "cli/config/tensorflow_flags.h"

namespace cnnbench {
namespace {

// In the cache folder that the launcher uses. Empty if the environment names none.
std::filesystem::path tuning_folder() {
  constexpr const char* kPlaces[][2] = {{"CNNBENCH_CACHE", "kernels"},
                                        {"XDG_CACHE_HOME", "cnnbench/kernels"},
                                        {"HOME", ".cache/cnnbench/kernels"}};
  for (const auto& [variable, below] : kPlaces) {
    if (const char* folder = std::getenv(variable); folder != nullptr && *folder != '\0') {
      return std::filesystem::path(folder) / below;
    }
  }
  return {};
}

void refuse_host_lists(const FlagValues& flags, const Framework& framework) {
  if (framework.brings_grpc && flags.has("job_name")) {
    throw UsageError(formatted(
        "{} cannot be combined with {}: {} crashes beside the gRPC that host lists use. Start the "
        "workers with MPI instead, without --job_name and the host lists: mpirun -np {} cnnbench {} "
        "--variable_update=horovod ...",
        flags.argument("job_name"), flags.argument("engine"), framework.title, worker_count(flags),
        flags.argument("engine")));
  }
}

void choose_framework(const FlagValues& flags, const Framework& framework, bool on_gpu,
                      EngineConfig& config) {
  refuse_host_lists(flags, framework);
  config.library = framework_library(flags, framework);
  if (flags.acts(*find_flag("graph_file"))) {
    config.graph_file = flags.text("graph_file");
    config.optimized_graph_prefix = flags.text("partitioned_graph_file_prefix");
  }
  if (config.record->takes<TensorFlowOptions>()) {
    config.tensorflow = tensorflow_options(flags, on_gpu);
    const bool channels_first = flags.is("data_format", "NCHW") && (on_gpu || flags.boolean("mkl"));
    config.layout = channels_first ? DataFormat::kNchw : DataFormat::kNhwc;
  }
}

}  // namespace

std::filesystem::path framework_library(const FlagValues& flags, const Framework& framework) {
  if (!flags.given(framework.library_flag)) {
    const char* path = std::getenv(std::string(framework.library_variable).c_str());
    return path != nullptr ? path : "";
  }
  return flags.text(framework.library_flag);
}

EngineConfig engine_config(const FlagValues& flags, const std::string& precision, bool on_gpu) {
  const EngineRecord& entry = engine_named(flags.text("engine"));
  EngineConfig config{.record = &entry,
                      .precision = precision == "bf16" ? Precision::kBf16 : Precision::kFp32};
  if (on_gpu) {
    choose_gpu(flags, precision, config);
  }
  if (entry.framework) {
    choose_framework(flags, *entry.framework, on_gpu, config);
  }
  const std::vector<std::string> passes(config.record->passes.begin(), config.record->passes.end());
  for (const std::string& pass : flags.list("disable_passes")) {
    if (std::ranges::count(config.record->retired_passes, pass) > 0) {
      continue;
    }
    if (std::ranges::count(passes, pass) == 0) {
      throw UsageError("--disable_passes: " + flags.argument("engine") + " has no pass '" + pass + "'. " +
                       did_you_mean(pass, passes) +
                       (passes.empty() ? "Leave the flag out." : "Choose from " + join(passes, ", ") + "."));
    }
    config.disabled_passes.insert(pass);
  }
  return config;
}

void choose_kernels(const FlagValues& flags, EngineConfig& engine,
                    const std::function<void(const std::string&)>& note) {
  if (engine.record->takes<TensorFlowOptions>()) {
    if (const std::optional<std::string> layout = note_on_tensorflow_layout(flags, engine.layout)) {
      note(*layout);
    }
  }
  if (flags.is("kernel_choice", "fixed") || !flags.is("engine", "native") || flags.boolean("dry_run")) {
    return;
  }
  engine.tuning_folder = tuning_folder();
  if (engine.tuning_folder.empty()) {
    note(
        "a fixed rule chooses the kernels, since there is no folder to keep measurements in. Set "
        "CNNBENCH_CACHE to one.");
  }
}

void name_framework(const FlagValues& flags, const EngineConfig& engine, RunSetup& setup) {
  if (const std::optional<Framework>& framework = engine_named(flags.text("engine")).framework) {
    setup.framework = framework->title;
    setup.framework_version = flags.boolean("dry_run") ? "" : engine_libraries(engine).front().version;
  }
}

}  // namespace cnnbench
