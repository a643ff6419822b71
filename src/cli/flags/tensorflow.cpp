#include "cli/flag_values.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

bool uses_tensorflow(const FlagValues& flags) { return flags.is("engine", "tensorflow"); }

constexpr Condition kWithTensorFlow{"with --engine=tensorflow", uses_tensorflow};
constexpr Condition kWithTensorFlowOnGpu{"with --engine=tensorflow on a GPU", [](const FlagValues& f) {
                                           return uses_tensorflow(f) && !f.is("device", "cpu");
                                         }};
constexpr Condition kWithTensorFlowAndMkl{"with --engine=tensorflow and --mkl", [](const FlagValues& f) {
                                            return uses_tensorflow(f) && f.boolean("mkl");
                                          }};
constexpr Condition kWithTensorFlowForward{
    "with --engine=tensorflow and --forward_only",
    [](const FlagValues& f) { return uses_tensorflow(f) && f.boolean("forward_only"); }};
constexpr Condition kWithTensorFlowUnlessEval{
    "with --engine=tensorflow, and without --eval",
    [](const FlagValues& f) { return uses_tensorflow(f) && !f.boolean("eval"); }};
constexpr Condition kWithUsualRewriter{
    "with --engine=tensorflow, and without --rewriter_config",
    [](const FlagValues& f) { return uses_tensorflow(f) && !f.has("rewriter_config"); }};
constexpr Condition kInEnginesCommand{"in cnnbench engines", never_in_a_run};

constexpr Flag kTensorFlowEngine[] = {
    {.name = "libtensorflow",
     .type = kText,
     .path = PathUse::kInput,
     .acts = &kWithTensorFlow,
     .help = "Your own build of TensorFlow: its libtensorflow.so, or a folder that holds it, or that of its "
             "Python package. Unset: $CNNBENCH_LIBTENSORFLOW, or else conda-forge's."},
    {.name = "engines",
     .type = kText,
     .is_list = true,
     .acts = &kInEnginesCommand,
     .help = "The engines to run. Unset: all that this machine has, but the reference engine."},
    {.name = "num_inter_threads",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTensorFlow,
     .help = "Ops that may run at the same time. 0: TensorFlow chooses."},
    {.name = "use_numa_affinity",
     .type = kBoolean,
     .acts = &kWithTensorFlow,
     .help = "Tie TensorFlow's CPU device to a NUMA node."},
    {.name = "xla",
     .type = kBoolean,
     .acts = &kWithTensorFlow,
     .help = "Let XLA compile what it chooses to, on a CPU too."},
    {.name = "xla_compile",
     .type = kBoolean,
     .acts = &kWithTensorFlow,
     .help = "Have XLA compile the forward and backward passes."},
    {.name = "enable_optimizations",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kWithUsualRewriter,
     .help = "Let Grappler rewrite the graph."},
    {.name = "rewriter_config",
     .type = kText,
     .acts = &kWithTensorFlow,
     .help = "Grappler's settings, as a RewriterConfig in text form, such as 'remapping: OFF'."},
    {.name = "freeze_when_forward_only",
     .type = kBoolean,
     .acts = &kWithTensorFlowForward,
     .help = "Make constants of the variables."},
    {.name = "use_resource_vars",
     .type = kBoolean,
     .acts = &kWithTensorFlow,
     .help = "Use resource variables."},
    {.name = "single_l2_loss_op",
     .type = kBoolean,
     .acts = &kWithTensorFlow,
     .help = "Join all weights before taking the L2 term."},
    {.name = "graph_file",
     .type = kText,
     .path = PathUse::kOutput,
     .acts = &kWithTensorFlowUnlessEval,
     .help = "A file for the GraphDef: text if its name ends in txt, else binary."},
    {.name = "partitioned_graph_file_prefix",
     .type = kText,
     .path = PathUse::kFolder,
     .acts = &kWithTensorFlowUnlessEval,
     .help =
         "The same for what each device runs, once optimized. The device's name goes before the extension."},
    {.name = "gpu_thread_mode",
     .type = kChoice,
     .default_text = "gpu_private",
     .choices = "global,gpu_private,gpu_shared",
     .acts = &kWithTensorFlowOnGpu,
     .help = "Whether GPUs have threads of their own to launch kernels."},
    {.name = "per_gpu_thread_count",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTensorFlowOnGpu,
     .help = "How many such threads a GPU gets. 0: two."},
    {.name = "allow_growth",
     .type = kBoolean,
     .acts = &kWithTensorFlowOnGpu,
     .help = "Take GPU memory only as it is needed."},
    {.name = "gpu_memory_frac_for_testing",
     .type = kReal,
     .default_text = "0",
     .acts = &kWithTensorFlowOnGpu,
     .help = "The fraction of GPU memory to take. 0: nearly all."},
    {.name = "use_unified_memory",
     .type = kBoolean,
     .acts = &kWithTensorFlowOnGpu,
     .help = "Use CUDA's managed memory."},
    {.name = "force_gpu_compatible",
     .type = kBoolean,
     .acts = &kWithTensorFlowOnGpu,
     .help = "Pin all host memory."},
    {.name = "timestamped_allocator",
     .type = kBoolean,
     .acts = &kWithTensorFlowOnGpu,
     .help = "Let the allocator track when memory was released."},
    {.name = "gpu_kt_max_interval",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTensorFlowOnGpu,
     .help = "The kernel tracker's limit on kernels between events."},
    {.name = "gpu_kt_max_bytes",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTensorFlowOnGpu,
     .help = "Its limit on bytes between events."},
    {.name = "gpu_kt_max_pending",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTensorFlowOnGpu,
     .help = "Its limit on events in flight."},
    {.name = "winograd_nonfused",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kWithTensorFlowOnGpu,
     .help = "Let cuDNN use unfused Winograd convolution."},
    {.name = "batchnorm_persistent",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kWithTensorFlowOnGpu,
     .help = "Let cuDNN use persistent batch norm."},
};

constexpr Flag kMklTuning[] = {
    {.name = "mkl",
     .type = kBoolean,
     .acts = &kWithTensorFlow,
     .help = "Turn on TensorFlow's oneDNN kernels, which also take NCHW on a CPU, and set OpenMP up for a "
             "build that has it."},
    {.name = "kmp_blocktime",
     .type = kInteger,
     .default_text = "0",
     .acts = &kWithTensorFlowAndMkl,
     .help = "Milliseconds for which idle OpenMP threads spin."},
    {.name = "kmp_affinity",
     .type = kText,
     .default_text = "granularity=fine,verbose,compact,1,0",
     .acts = &kWithTensorFlowAndMkl,
     .help = "How OpenMP threads are pinned."},
    {.name = "kmp_settings",
     .type = kInteger,
     .default_text = "1",
     .acts = &kWithTensorFlowAndMkl,
     .help = "Whether OpenMP prints its settings."},
};

}  // namespace

constexpr FlagGroup kTensorFlowFlags{.title = "The TensorFlow engine", .flags = kTensorFlowEngine};
constexpr FlagGroup kMklTuningFlags{.title = "TensorFlow's oneDNN and OpenMP", .flags = kMklTuning};

}  // namespace cnnbench
