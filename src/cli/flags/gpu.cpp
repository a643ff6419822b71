#include "cli/config/device_flags.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

constexpr Condition kOnCudaEngine{"with the native engine on a GPU", runs_cuda_engine};
constexpr Condition kOnCudaEngineInFp32{"in fp32, with the native engine on a GPU", [](const FlagValues& f) {
                                          return runs_cuda_engine(f) && f.is("precision", "fp32") &&
                                                 !f.boolean("use_fp16");
                                        }};
constexpr Condition kWhenOrderingGpus{"on GPUs, when it lists each of 0 to --num_gpus - 1 once", orders_gpus};

constexpr Flag kGpu[] = {
    {.name = "tf32",
     .type = FlagType::kBoolean,
     .default_text = "true",
     .acts = &kOnCudaEngineInFp32,
     .help = "Let tensor cores round the operands of convolutions and dense layers to TF32, with 10 bits of "
             "mantissa, as TensorFlow does. GPUs before Ampere have no TF32."},
    {.name = "gpu_workspace_mb",
     .type = FlagType::kInteger,
     .default_text = "1024",
     .maximum = 1 << 20,
     .acts = &kOnCudaEngine,
     .help = "The most scratch memory, in MiB, that one call of cuDNN or cuBLASLt may have. Less leaves room "
             "for a larger batch, but rules out some algorithms."},
    {.name = "gpu_indices",
     .type = FlagType::kInteger,
     .is_list = true,
     .acts = &kWhenOrderingGpus,
     .help = "The order in which the GPUs are given to the replicas, and so their order in a ring. "
             "CUDA_VISIBLE_DEVICES chooses which GPUs run."},
};

}  // namespace

constexpr FlagGroup kGpuFlags{.title = "GPUs", .flags = kGpu};

}  // namespace cnnbench
