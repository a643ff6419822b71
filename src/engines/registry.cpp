#include "engines/registry.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

#include "engines/cpu/cpu_engine.h"
#include "engines/gpu.h"
#include "engines/reference/reference_engine.h"

namespace cnnbench {
namespace {

constexpr EngineEntry kEngineEntries[] = {
    {.name = "native", .kind = EngineKind::kCpu},
    {.name = "tensorflow",
     .kind = EngineKind::kTensorFlow,
     .framework = Framework{.title = "TensorFlow",
                            .module = {.file = "tensorflow",
                                       .what = "the TensorFlow engine",
                                       .remedy = "See docs/tensorflow.md."},
                            .library_flag = "libtensorflow",
                            .library_variable = "CNNBENCH_LIBTENSORFLOW",
                            .brings_grpc = true}},
    {.name = "reference", .kind = EngineKind::kReference},
};

// Null for our own engines.
const FrameworkModule* framework_module(const EngineConfig& config) {
  const auto* entry = std::ranges::find(kEngineEntries, config.kind, &EngineEntry::kind);
  if (entry == std::end(kEngineEntries) || !entry->framework) {
    return nullptr;
  }
  if (!config.library.empty()) {
    static std::once_flag once;  // replicas come here side by side
    std::call_once(once, setenv, std::string(entry->framework->library_variable).c_str(),
                   config.library.c_str(), 1);
  }
  return &load_module_as<FrameworkModule>(entry->framework->module);
}

}  // namespace

std::span<const EngineEntry> engine_entries() { return kEngineEntries; }

const EngineEntry& engine_named(std::string_view name) {
  const auto* entry = std::ranges::find(kEngineEntries, name, &EngineEntry::name);
  if (entry == std::end(kEngineEntries)) {
    throw std::logic_error("no engine is named " + std::string(name));
  }
  return *entry;
}

std::string framework_version(const EngineConfig& config) {
  const FrameworkModule* framework = framework_module(config);
  return framework != nullptr ? framework->version(config) : "";
}

std::vector<std::string> pass_names(EngineKind kind) {
  if (kind == EngineKind::kCuda) {
    return gpu::pass_names();
  }
  return kind == EngineKind::kCpu ? cpu::pass_names() : std::vector<std::string>();
}

bool computes_in_bf16(EngineKind kind) {
  return kind == EngineKind::kCuda || (kind != EngineKind::kReference && cpu::has_bf16());
}

std::unique_ptr<Engine> make_engine(const EngineConfig& config, ThreadPool& pool) {
  if (const FrameworkModule* framework = framework_module(config)) {
    return framework->make_engine(config, pool);
  }
  if (config.kind == EngineKind::kCuda) {
    return gpu::make_engine(config, pool);
  }
  return config.kind == EngineKind::kCpu ? cpu::make_cpu_engine(config, pool) : reference::make_engine(pool);
}

}  // namespace cnnbench
