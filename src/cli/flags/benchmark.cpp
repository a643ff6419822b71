#include "cli/config/model_flags.h"
#include "cli/flags/conditions.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

constexpr Flag kBenchmark[] = {
    {.name = "model",
     .type = kText,
     .default_text = "trivial",
     .known_values = model_names,
     .help = "The network: one of the data set's models, or a file that describes your own."},
    {.name = "batch_size",
     .type = kInteger,
     .default_text = "0",
     .minimum = -kLargestBatch,
     .maximum = kLargestBatch,
     .help = "Examples that each replica takes in a step. 0 or less: the model's usual size."},
    {.name = "num_batches", .type = kInteger, .help = "Steps to time. Unset or 0: 100."},
    {.name = "num_epochs",
     .type = kReal,
     .maximum = kMostEpochs,
     .help = "Time this many passes over the data set, rounded up to whole steps, instead of --num_batches."},
    {.name = "num_warmup_batches",
     .type = kInteger,
     .help = "Steps before the clock starts. They do the same work as timed ones. Unset: 10."},
    {.name = "autotune_threshold",
     .type = kInteger,
     .maximum = 1e6,
     .acts = &kWhenWarmupIsUnset,
     .help = "Lengthens the warm-up to 5 times this number squared, if that is over 10."},
    {.name = "forward_only",
     .type = kBoolean,
     .help = "Time inference: no gradients, no dropout, and batch norm from its moving statistics."},
    {.name = "dropout",
     .type = kBoolean,
     .default_text = "true",
     .help = "With --nodropout, dropout layers change nothing, so that runs can be compared with other "
             "programs."},
    {.name = "tf_random_seed",
     .type = kInteger,
     .default_text = "1234",
     .minimum = -kInfinity,
     .maximum = kInfinity,
     .help = "Decides the initial weights, the synthetic input, and the order and crops of real images."},
    {.name = "load_weights",
     .type = kText,
     .help = "Start from the variables in this safetensors file. Optimizer slots may be left out."},
    {.name = "strict",
     .type = kBoolean,
     .help =
         "Exit with status 1 if the loss or the logits stop being finite, or the logits become constant."},
    {.name = "trt_mode",
     .type = kChoice,
     .choices = "FP32,FP16,INT8",
     .help = "Run inference through TensorRT, in this precision."},
    {.name = "backbone_model_path",
     .type = kText,
     .acts = &kWithSsd,
     .help = "A ResNet-34 checkpoint from which the detector's backbone starts."},
    {.name = "sparse_to_dense_grads",
     .type = kBoolean,
     .acts = &kWithNcf,
     .help = "Give the optimizer dense gradients for the embeddings."},
    {.name = "iters_per_step",
     .type = kInteger,
     .default_text = "5",
     .minimum = 1,
     .acts = &kInAllReduceBenchmark,
     .help = "Reductions in each timed step."},
};

constexpr Flag kOutput[] = {
    {.name = "display_every",
     .type = kInteger,
     .default_text = "10",
     .minimum = 1,
     .help = "Steps between step lines. The first timed step always has one."},
    {.name = "display_perf_ewma",
     .type = kReal,
     .maximum = 1,
     .help = "Make step lines favour recent steps: each step back counts this fraction less. The total stays "
             "a plain mean."},
    {.name = "print_training_accuracy",
     .type = kBoolean,
     .help = "Add the batch's top-1 and top-5 accuracy to step lines."},
    {.name = "loss_type_to_report",
     .type = kChoice,
     .default_text = "total_loss",
     .choices = "base_loss,total_loss",
     .help = "Show the loss without or with the weight-decay term. Training is the same either way."},
    {.name = "json", .type = kText, .help = "Write the result to this file."},
    {.name = "save_weights",
     .type = kText,
     .help = "After the last step, write all variables and optimizer slots to this safetensors file."},
    {.name = "save_batch",
     .type = kText,
     .help = "Write the last step's images, labels and logits to this safetensors file."},
    {.name = "trace_file", .type = kText, .help = "Write the timeline of one step to this file."},
    {.name = "use_chrome_trace_format",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kWithTrace,
     .help = "Write the timeline as Chrome trace JSON, not as TensorFlow's StepStats text."},
    {.name = "benchmark_log_dir",
     .type = kText,
     .help = "Write metric.log and benchmark_run.log to this folder."},
    {.name = "benchmark_test_id",
     .type = kText,
     .acts = &kWithBenchmarkLog,
     .help = "A label to record in benchmark_run.log."},
    {.name = "ml_perf_compliance_logging",
     .type = kBoolean,
     .help = "Print the log lines of MLPerf 0.5, for resnet50_v1.5 or ssd300."},
};

constexpr Flag kConvnet[] = {
    {.name = "forward_backward_only",
     .type = kBoolean,
     .acts = &kInConvnetCommand,
     .help = "Leave out the forward phase."},
    {.name = "csv_file",
     .type = kText,
     .acts = &kInConvnetCommand,
     .help = "Write a row for each phase to this file: name, time, steps, mean and deviation."},
    {.name = "timer_json",
     .type = kText,
     .acts = &kInConvnetCommand,
     .help =
         "Write the phases' means to this file, in the form of Collective Knowledge's tmp-ck-timer.json."},
};

constexpr Flag kProgram[] = {
    {.name = "dry_run",
     .type = kBoolean,
     .help = "Check the command line, print the notes and the header, and stop. Opens no data or device, and "
             "writes nothing."},
    {.name = "flagfile",
     .type = kText,
     .help = "Read more flags from this file, one a line, as if they stood here."},
    {.name = "undefok",
     .type = kText,
     .is_list = true,
     .help = "Drop these flags if they are unknown, instead of refusing them."},
    {.name = "version",
     .type = kBoolean,
     .help = "Print the version, the revision, the libraries and the engines."},
    {.name = "help", .type = kBoolean, .help = "Describe the flags. Also -h and -?."},
    {.name = "helpshort", .type = kBoolean, .help = "The same as --help."},
    {.name = "helpfull",
     .type = kBoolean,
     .help = "Also describe the flags that exist only for old command lines."},
    {.name = "helpxml", .type = kBoolean, .help = "Describe all flags in XML."},
};

}  // namespace

constexpr FlagGroup kBenchmarkFlags{.title = "What to run", .flags = kBenchmark};
constexpr FlagGroup kOutputFlags{.title = "Output", .flags = kOutput};
constexpr FlagGroup kConvnetFlags{.title = "The convnet command", .flags = kConvnet};
constexpr FlagGroup kProgramFlags{.title = "The command line", .flags = kProgram};

}  // namespace cnnbench
