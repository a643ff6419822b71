#include "flags/tensorflow.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/resources.h"
#include "base/text.h"
#include "flags/cluster.h"

namespace cnnbench::flags {
namespace {

// Other engines take any number for these flags, since they ignore them.
int64_t tensorflow_count(const FlagValues& flags, const IntegerFlag& flag, double most) {
  if (static_cast<double>(flags[flag]) > most) {
    throw UsageError(
        formatted("{} is more than TensorFlow can take. Give at most {:.0f}.", flags.argument(flag), most));
  }
  return flags[flag];
}

void set_up_mkl(const FlagValues& flags, engines::TensorFlowOptions& options) {
  options.environment.insert(options.environment.end(), {{"TF_ENABLE_ONEDNN_OPTS", "1"},
                                                         {"KMP_BLOCKTIME", flags.text(kKmpBlocktime)},
                                                         {"KMP_AFFINITY", flags[kKmpAffinity]},
                                                         {"KMP_SETTINGS", flags.text(kKmpSettings)}});
  if (flags[kNumIntraThreads] > 0) {
    options.environment.emplace_back("OMP_NUM_THREADS", flags.text(kNumIntraThreads));
  }
}

void set_up_gpu_threads(const FlagValues& flags, engines::TensorFlowOptions& options) {
  options.environment.emplace_back("TF_GPU_THREAD_MODE", flags.text(kGpuThreadMode));
  if (flags[kGpuThreadMode] == GpuThreadMode::kGlobal) {
    return;
  }
  const int64_t given = tensorflow_count(flags, kPerGpuThreadCount, kMostThreads);
  const int64_t each = given > 0 ? given : 2;
  const int64_t all = each * flags[kNumGpus];
  options.environment.emplace_back(
      "TF_GPU_THREAD_COUNT", std::to_string(flags[kGpuThreadMode] == GpuThreadMode::kShared ? all : each));
  if (options.inter_op_threads == 0) {
    options.inter_op_threads = std::max<int64_t>(usable_cpus() - all, 1);
  }
}

void set_up_gpus(const FlagValues& flags, engines::TensorFlowOptions& options) {
  constexpr double kMostInt32 = std::numeric_limits<int32_t>::max();
  options.gpu = {.visible = chosen_gpus(flags),
                 .allow_growth = flags[kAllowGrowth],
                 .memory_fraction = flags[kGpuMemoryFracForTesting],
                 .unified_memory = flags[kUseUnifiedMemory],
                 .pins_host_memory = flags[kForceGpuCompatible],
                 .timestamped_allocator = flags[kTimestampedAllocator],
                 .tracker_max_interval = tensorflow_count(flags, kGpuKtMaxInterval, kMostInt32),
                 .tracker_max_bytes = tensorflow_count(flags, kGpuKtMaxBytes, kMostInt32),
                 .tracker_max_pending = tensorflow_count(flags, kGpuKtMaxPending, kMostInt32)};
  const auto digit = [&](const BooleanFlag& flag) { return flags[flag] ? "1" : "0"; };
  options.environment.emplace_back("TF_ENABLE_WINOGRAD_NONFUSED", digit(kWinogradNonfused));
  options.environment.emplace_back("TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT", digit(kBatchnormPersistent));
  if (flags[kAutotuneThreshold] > 0) {
    options.environment.emplace_back("TF_AUTOTUNE_THRESHOLD", flags.text(kAutotuneThreshold));
  }
  set_up_gpu_threads(flags, options);
}

}  // namespace

bool tunes_tensorflow(const FlagValues& flags) {
  return engines::engine_named(flags[kEngine]).takes<engines::TensorFlowOptions>();
}

bool uses_default_rewriter(const FlagValues& flags) {
  return tunes_tensorflow(flags) && !flags.has(kRewriterConfig);
}

void configure_tensorflow(const FlagValues& flags, bool on_gpu, engines::EngineConfig& config) {
  if (flags.acts(kGraphFile)) {
    config.graph_file = flags[kGraphFile];
    config.optimized_graph_prefix = flags[kPartitionedGraphFilePrefix];
  }
  config.layout = on_gpu || flags[kMkl] ? flags[kDataFormat] : graph::DataFormat::kNhwc;
  config.tensorflow = {.inter_op_threads = tensorflow_count(flags, kNumInterThreads, kMostThreads),
                       .numa_affinity = flags[kUseNumaAffinity],
                       .xla = flags[kXla],
                       .xla_compile = flags[kXlaCompile],
                       .optimizations = flags[kEnableOptimizations],
                       .rewriter_config = flags[kRewriterConfig],
                       .freezes = flags[kForwardOnly] && flags[kFreezeWhenForwardOnly],
                       .resource_variables = flags[kUseResourceVars],
                       .single_l2_loss = flags[kSingleL2LossOp]};
  if (flags[kMkl]) {
    set_up_mkl(flags, config.tensorflow);
  }
  if (on_gpu) {
    set_up_gpus(flags, config.tensorflow);
  }
}

}  // namespace cnnbench::flags
