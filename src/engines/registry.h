#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "base/module.h"
#include "base/thread_pool.h"
#include "engines/engine.h"
#include "engines/options.h"
#include "engines/precision.h"
#include "graph/data_format.h"

namespace cnnbench::engines {

struct EngineConfig;

struct LibraryVersion {
  std::string name;
  std::string version;
};

// Somebody else's runtime, which a module drives.
struct Framework {
  std::string_view title;
  // The flag and the environment variable that name EngineConfig::library. The module's set-up script sees
  // the variable either way, and then installs nothing.
  std::string_view library_flag;
  std::string_view library_variable;
  bool brings_grpc = false;  // its own copy, beside which ours would crash
};

// All that the rest of the program knows of an engine. Reading it loads no module and opens no device.
struct EngineRecord {
  std::string_view name;    // in --version and the doctor's report
  std::string_view choice;  // the value of --engine; engines for different devices may share one
  // Empty for a kind of device that it does not run on. A given CPU or GPU may still lack bf16.
  std::span<const Precision> cpu_precisions;
  std::span<const Precision> gpu_precisions;
  bool trains = true;
  bool repeats_exactly = false;  // a whole step, repeated from the same state, gives the same bits
  bool autotunes = false;        // it heeds EngineConfig::tuning_folder
  bool is_oracle = false;        // too slow for real models; the others are checked against it
  std::string_view caveat;       // "unverified: ..." while it has never run on its hardware

  std::span<const std::string_view> passes;      // that can be turned off, in the order that they run
  std::string_view pass_that_delays_all_reduce;  // to be turned off when there are several replicas
  const std::type_info* options = nullptr;       // the struct of options.h whose flags act on it
  // The self-check does not autotune. This gives the further configs that reach the kernels which a run
  // with `config` may use, but which the heuristic would not pick.
  std::vector<EngineConfig> (*other_configs_to_check)(const EngineConfig& config) = nullptr;

  // An engine is either linked into the program, or comes from a module that returns an EngineModule.
  std::unique_ptr<Engine> (*make)(const EngineConfig& config, ThreadPool& pool) = nullptr;
  std::optional<ModuleName> module;
  std::optional<Framework> framework;

  bool runs_on(bool gpu) const { return !(gpu ? gpu_precisions : cpu_precisions).empty(); }
  bool computes_in(Precision precision, bool gpu) const;
  template <typename Options>
  bool takes() const {
    return options != nullptr && *options == typeid(Options);
  }
};

// For tests, and for the default. Other code finds its engine through engine_records() or engine_named().
extern const EngineRecord kCpuEngine;
extern const EngineRecord kCudaEngine;
extern const EngineRecord kTensorFlowEngine;
extern const EngineRecord kReferenceEngine;

struct EngineConfig {
  const EngineRecord* record = &kCpuEngine;
  Precision precision = Precision::kFp32;
  std::set<std::string> disabled_passes;
  // The kernel cache, for autotuning. If it is empty, the heuristic chooses every kernel.
  std::filesystem::path tuning_folder;
  bool splits_any_batch =
      false;               // for the self-check: a pass that splits large batches splits small ones too
  std::optional<int> gpu;  // which of those that the process can see; empty: the CPU
  GpuOptions gpu_options;
  TensorFlowOptions tensorflow;
  // The rest is for frameworks.
  DataFormat layout = DataFormat::kNhwc;  // of the activations in its graph
  std::filesystem::path library;          // the user's own build; empty: the usual one
  // For Program::export_graphs(). An empty path is not written.
  std::filesystem::path graph_file;
  std::filesystem::path optimized_graph_prefix;
};

// What the module of an engine returns from its entry. Both throw a RunError if a library cannot be had.
struct EngineModule {
  std::vector<LibraryVersion> (*libraries)(const EngineConfig& config) = nullptr;  // a framework comes first
  std::unique_ptr<Engine> (*make)(const EngineConfig& config, ThreadPool& pool) = nullptr;
};

// The default engine comes first.
std::span<const EngineRecord* const> engine_records();
// What --engine takes.
std::vector<std::string> engine_choices();
// The engine behind one of those. If it has none for that device, this gives the one for the other.
const EngineRecord& engine_named(std::string_view choice, bool on_gpu = false);

// Whether this machine's CPU has bf16 arithmetic. Emulation does not count.
bool cpu_has_bf16();

// Throws a UsageError if the record denies the config's device or precision, or training.
void require_abilities(const EngineConfig& config, bool training);

// These load the engine's module, and throw a RunError that says what is missing. An engine without a
// module lists no libraries. The engine borrows `pool`, which must outlive it.
std::vector<LibraryVersion> engine_libraries(const EngineConfig& config);
std::unique_ptr<Engine> make_engine(const EngineConfig& config, ThreadPool& pool);

}  // namespace cnnbench::engines
