#include "cli/config/tensorflow_flags.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/format.h"
#include "base/resources.h"
#include "cli/config/device_flags.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

// Other engines take any number for these flags, since they ignore them.
int64_t tensorflow_count(const FlagValues& flags, const char* name, double most) {
  if (static_cast<double>(flags.integer(name)) > most) {
    throw UsageError(
        formatted("{} is more than TensorFlow can take. Give at most {:.0f}.", flags.argument(name), most));
  }
  return flags.integer(name);
}

void set_up_mkl(const FlagValues& flags, TensorFlowOptions& options) {
  options.environment.insert(options.environment.end(), {{"TF_ENABLE_ONEDNN_OPTS", "1"},
                                                         {"KMP_BLOCKTIME", flags.text("kmp_blocktime")},
                                                         {"KMP_AFFINITY", flags.text("kmp_affinity")},
                                                         {"KMP_SETTINGS", flags.text("kmp_settings")}});
  if (flags.integer("num_intra_threads") > 0) {
    options.environment.emplace_back("OMP_NUM_THREADS", flags.text("num_intra_threads"));
  }
}

void set_up_gpu_threads(const FlagValues& flags, TensorFlowOptions& options) {
  options.environment.emplace_back("TF_GPU_THREAD_MODE", flags.text("gpu_thread_mode"));
  if (flags.is("gpu_thread_mode", "global")) {
    return;
  }
  const int64_t given = tensorflow_count(flags, "per_gpu_thread_count", kMostThreads);
  const int64_t each = given > 0 ? given : 2;
  const int64_t all = each * flags.integer("num_gpus");
  options.environment.emplace_back("TF_GPU_THREAD_COUNT",
                                   std::to_string(flags.is("gpu_thread_mode", "gpu_shared") ? all : each));
  if (options.inter_op_threads == 0) {
    options.inter_op_threads = std::max<int64_t>(usable_cpus() - all, 1);
  }
}

void set_up_gpus(const FlagValues& flags, TensorFlowOptions& options) {
  constexpr double kMostInt32 = std::numeric_limits<int32_t>::max();
  options.gpu = {.visible = chosen_gpus(flags),
                 .allow_growth = flags.boolean("allow_growth"),
                 .memory_fraction = flags.real("gpu_memory_frac_for_testing"),
                 .unified_memory = flags.boolean("use_unified_memory"),
                 .pins_host_memory = flags.boolean("force_gpu_compatible"),
                 .timestamped_allocator = flags.boolean("timestamped_allocator"),
                 .tracker_max_interval = tensorflow_count(flags, "gpu_kt_max_interval", kMostInt32),
                 .tracker_max_bytes = tensorflow_count(flags, "gpu_kt_max_bytes", kMostInt32),
                 .tracker_max_pending = tensorflow_count(flags, "gpu_kt_max_pending", kMostInt32)};
  const auto digit = [&](const char* name) { return flags.boolean(name) ? "1" : "0"; };
  options.environment.emplace_back("TF_ENABLE_WINOGRAD_NONFUSED", digit("winograd_nonfused"));
  options.environment.emplace_back("TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT",
                                   digit("batchnorm_persistent"));
  if (flags.integer("autotune_threshold") > 0) {
    options.environment.emplace_back("TF_AUTOTUNE_THRESHOLD", flags.text("autotune_threshold"));
  }
  set_up_gpu_threads(flags, options);
}

}  // namespace

TensorFlowOptions tensorflow_options(const FlagValues& flags, bool on_gpu) {
  TensorFlowOptions options{
      .inter_op_threads = tensorflow_count(flags, "num_inter_threads", kMostThreads),
      .numa_affinity = flags.boolean("use_numa_affinity"),
      .xla = flags.boolean("xla"),
      .xla_compile = flags.boolean("xla_compile"),
      .optimizations = flags.boolean("enable_optimizations"),
      .rewriter_config = flags.text("rewriter_config"),
      .freezes = flags.boolean("forward_only") && flags.boolean("freeze_when_forward_only"),
      .resource_variables = flags.boolean("use_resource_vars"),
      .single_l2_loss = flags.boolean("single_l2_loss_op")};
  if (flags.boolean("mkl")) {
    set_up_mkl(flags, options);
  }
  if (on_gpu) {
    set_up_gpus(flags, options);
  }
  return options;
}

std::optional<std::string> note_on_tensorflow_layout(const FlagValues& flags, DataFormat layout) {
  if (flags.is("data_format", "NHWC") || layout == DataFormat::kNchw) {
    return std::nullopt;
  }
  return "on a CPU, TensorFlow takes NCHW only with --mkl, so its images are NHWC and are flattened in "
         "NCHW's order. --data_format=NHWC turns this note off.";
}

}  // namespace cnnbench
