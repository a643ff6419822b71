#pragma once

#include <cstdint>
#include <string_view>

#include "engines/registry.h"
#include "flags/checkpoints.h"
#include "flags/devices.h"
#include "flags/flag.h"
#include "flags/workload.h"

// The flags that fill TensorFlowOptions.

namespace cnnbench::flags {

enum class GpuThreadMode : uint8_t { kGlobal, kPrivate, kShared };

bool tunes_tensorflow(const FlagValues& flags);
bool uses_default_rewriter(const FlagValues& flags);

// A binary GraphDef starts with the tag of its first field, which is a line feed.
inline bool starts_graph_def(std::string_view start) {
  return start.starts_with("node {") || start.starts_with('\n');
}

inline constexpr Condition kWithTensorFlow{"with --engine=tensorflow", tunes_tensorflow};
inline constexpr Condition kWithTensorFlowOnGpu{
    "with --engine=tensorflow on a GPU",
    [](const FlagValues& f) { return tunes_tensorflow(f) && f[kDevice] != DeviceKind::kCpu; }};
inline constexpr Condition kWithTensorFlowForward{
    "with --engine=tensorflow and --forward_only",
    [](const FlagValues& f) { return tunes_tensorflow(f) && f[kForwardOnly]; }};
inline constexpr Condition kWithTensorFlowUnlessEval{
    "with --engine=tensorflow, and without --eval",
    [](const FlagValues& f) { return tunes_tensorflow(f) && !f[kEval]; }};
inline constexpr Condition kWithUsualRewriter{"with --engine=tensorflow, and without --rewriter_config",
                                              uses_default_rewriter};
inline constexpr Condition kInEnginesCommand{"in cnnbench engines"};

inline constexpr FlagGroup kTensorFlowGroup{
    .position = 140, .title = "The TensorFlow engine", .traits = kNotedAtDefault};

inline const TextFlag kLibtensorflow(
    kTensorFlowGroup, "libtensorflow",
    "Your own build of TensorFlow: its libtensorflow.so, a folder that holds that file, or the folder of its "
    "Python package. Unset: $CNNBENCH_LIBTENSORFLOW, or else conda-forge's build.",
    {.path = PathUse::kInput, .acts = &kWithTensorFlow});
inline const TextListFlag kEngines(
    kTensorFlowGroup, "engines",
    "The engines to compare. Unset: all that this machine has, except reference.",
    {.acts = &kInEnginesCommand});
inline const IntegerFlag kNumInterThreads(
    kTensorFlowGroup, "num_inter_threads",
    "TensorFlow's inter-op threads: how many ops may run at the same time. 0: TensorFlow chooses.",
    {.default_text = "0", .acts = &kWithTensorFlow});
inline const BooleanFlag kUseNumaAffinity(kTensorFlowGroup, "use_numa_affinity",
                                          "Pin TensorFlow's CPU device to a NUMA node.",
                                          {.acts = &kWithTensorFlow});
inline const BooleanFlag kXla(kTensorFlowGroup, "xla", "Turn on XLA's auto-clustering, also on a CPU.",
                              {.acts = &kWithTensorFlow, .traits = kBooleanInLogs});
inline const BooleanFlag kXlaCompile(kTensorFlowGroup, "xla_compile",
                                     "Compile the whole forward and backward pass with XLA.",
                                     {.acts = &kWithTensorFlow, .traits = kBooleanInLogs});
inline const BooleanFlag kEnableOptimizations(kTensorFlowGroup, "enable_optimizations",
                                              "Run Grappler, TensorFlow's graph optimizer.",
                                              {.default_text = "true", .acts = &kWithUsualRewriter});
inline const TextFlag kRewriterConfig(
    kTensorFlowGroup, "rewriter_config",
    "Grappler's settings, as a RewriterConfig in text form, such as 'remapping: OFF'.",
    {.acts = &kWithTensorFlow});
inline const BooleanFlag kFreezeWhenForwardOnly(kTensorFlowGroup, "freeze_when_forward_only",
                                                "Freeze the graph: turn its variables into constants.",
                                                {.acts = &kWithTensorFlowForward});
inline const BooleanFlag kUseResourceVars(kTensorFlowGroup, "use_resource_vars", "Use resource variables.",
                                          {.acts = &kWithTensorFlow});
inline const BooleanFlag kSingleL2LossOp(kTensorFlowGroup, "single_l2_loss_op",
                                         "Concatenate all weights, and compute the L2 loss with one op.",
                                         {.acts = &kWithTensorFlow});
inline const TextFlag kGraphFile(
    kTensorFlowGroup, "graph_file",
    "Write the GraphDef to this file: as text if the name ends in txt, and otherwise in binary.",
    {.path = PathUse::kOutput,
     .wrote = starts_graph_def,
     .acts = &kWithTensorFlowUnlessEval,
     .traits = kOutputOnly | kForOneRun});
inline const TextFlag kPartitionedGraphFilePrefix(
    kTensorFlowGroup, "partitioned_graph_file_prefix",
    "Write each device's optimized GraphDef to a file of this name, with the device's name inserted before "
    "the extension.",
    {.path = PathUse::kFolder, .acts = &kWithTensorFlowUnlessEval, .traits = kOutputOnly | kForOneRun});
inline const EnumFlag<GpuThreadMode> kGpuThreadMode(
    kTensorFlowGroup, "gpu_thread_mode",
    "Which threads launch GPU kernels: TensorFlow's global pool, a private pool for each GPU, or one pool "
    "that the GPUs share.",
    {.default_text = "gpu_private",
     .choices = "global,gpu_private,gpu_shared",
     .acts = &kWithTensorFlowOnGpu});
inline const IntegerFlag kPerGpuThreadCount(kTensorFlowGroup, "per_gpu_thread_count",
                                            "Threads that launch kernels, for each GPU. 0: two.",
                                            {.default_text = "0", .acts = &kWithTensorFlowOnGpu});
inline const BooleanFlag kAllowGrowth(kTensorFlowGroup, "allow_growth",
                                      "Allocate GPU memory on demand, instead of at the start.",
                                      {.acts = &kWithTensorFlowOnGpu});
inline const RealFlag kGpuMemoryFracForTesting(kTensorFlowGroup, "gpu_memory_frac_for_testing",
                                               "The fraction of GPU memory to allocate. 0: nearly all.",
                                               {.default_text = "0", .acts = &kWithTensorFlowOnGpu});
inline const BooleanFlag kUseUnifiedMemory(kTensorFlowGroup, "use_unified_memory",
                                           "Use CUDA's managed memory.", {.acts = &kWithTensorFlowOnGpu});
inline const BooleanFlag kForceGpuCompatible(kTensorFlowGroup, "force_gpu_compatible", "Pin all host memory.",
                                             {.acts = &kWithTensorFlowOnGpu});
inline const BooleanFlag kTimestampedAllocator(kTensorFlowGroup, "timestamped_allocator",
                                               "Let the allocator track when memory was released.",
                                               {.acts = &kWithTensorFlowOnGpu});
inline const IntegerFlag kGpuKtMaxInterval(
    kTensorFlowGroup, "gpu_kt_max_interval",
    "The most kernels that TensorFlow's GPU kernel tracker allows between two tracking events.",
    {.default_text = "0", .acts = &kWithTensorFlowOnGpu});
inline const IntegerFlag kGpuKtMaxBytes(
    kTensorFlowGroup, "gpu_kt_max_bytes",
    "The most allocated bytes that the GPU kernel tracker allows between two tracking events.",
    {.default_text = "0", .acts = &kWithTensorFlowOnGpu});
inline const IntegerFlag kGpuKtMaxPending(
    kTensorFlowGroup, "gpu_kt_max_pending",
    "The most tracking events that the GPU kernel tracker leaves pending.",
    {.default_text = "0", .acts = &kWithTensorFlowOnGpu});
inline const BooleanFlag kWinogradNonfused(kTensorFlowGroup, "winograd_nonfused",
                                           "Let cuDNN use unfused Winograd convolution.",
                                           {.default_text = "true", .acts = &kWithTensorFlowOnGpu});
inline const BooleanFlag kBatchnormPersistent(kTensorFlowGroup, "batchnorm_persistent",
                                              "Let cuDNN use persistent batch norm.",
                                              {.default_text = "true", .acts = &kWithTensorFlowOnGpu});

inline constexpr FlagGroup kMklTuningGroup{
    .position = 240, .title = "TensorFlow's oneDNN and OpenMP", .traits = kNotedAtDefault};

inline const BooleanFlag kMkl(kMklTuningGroup, "mkl",
                              "Turn on TensorFlow's oneDNN kernels, which also accept NCHW on a CPU. If the "
                              "build uses OpenMP, also apply the kmp flags.",
                              {.acts = &kWithTensorFlow});

inline constexpr Condition kWithTensorFlowAndMkl{
    "with --engine=tensorflow and --mkl", [](const FlagValues& f) { return tunes_tensorflow(f) && f[kMkl]; }};
inline const IntegerFlag kKmpBlocktime(kMklTuningGroup, "kmp_blocktime",
                                       "Milliseconds for which idle OpenMP threads spin.",
                                       {.default_text = "0", .acts = &kWithTensorFlowAndMkl});
inline const TextFlag kKmpAffinity(kMklTuningGroup, "kmp_affinity", "How OpenMP threads are pinned.",
                                   {.default_text = "granularity=fine,verbose,compact,1,0",
                                    .acts = &kWithTensorFlowAndMkl});
inline const IntegerFlag kKmpSettings(kMklTuningGroup, "kmp_settings", "Whether OpenMP prints its settings.",
                                      {.default_text = "1", .acts = &kWithTensorFlowAndMkl});

// Sets the config's TensorFlowOptions and its layout.
void configure_tensorflow(const FlagValues& flags, bool on_gpu, engines::EngineConfig& config);

}  // namespace cnnbench::flags
