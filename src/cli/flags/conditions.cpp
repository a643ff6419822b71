#include "cli/flags/conditions.h"

#include "cli/config/input_flags.h"
#include "cli/config/mode_flags.h"
#include "cli/config/topology.h"
#include "cli/flag_values.h"
#include "models/registry.h"

namespace cnnbench {
namespace {

bool trains(const FlagValues& flags) { return !flags.boolean("forward_only") && !flags.boolean("eval"); }

bool has_given_rate(const FlagValues& flags) {
  return flags.has("init_learning_rate") || flags.has("piecewise_learning_rate_schedule");
}

bool reads_data(const FlagValues& flags) { return input_kind(flags) == InputKind::kFiles; }

}  // namespace

constexpr Condition kWhenTraining{"in training", trains};
constexpr Condition kWhenWarmupIsUnset{"without --num_warmup_batches",
                                       [](const FlagValues& f) { return !f.has("num_warmup_batches"); }};
constexpr Condition kWithMomentum{"in training with --optimizer=momentum", [](const FlagValues& f) {
                                    return trains(f) && f.is("optimizer", "momentum");
                                  }};
constexpr Condition kWithRmsprop{"in training with --optimizer=rmsprop", [](const FlagValues& f) {
                                   return trains(f) && f.is("optimizer", "rmsprop");
                                 }};
constexpr Condition kWithAdam{"in training with --optimizer=adam",
                              [](const FlagValues& f) { return trains(f) && f.is("optimizer", "adam"); }};
constexpr Condition kWithGivenRate{
    "in training with --init_learning_rate or --piecewise_learning_rate_schedule",
    [](const FlagValues& f) { return trains(f) && has_given_rate(f); }};
constexpr Condition kWithResnetRate{
    "when an ImageNet ResNet trains by its own schedule", [](const FlagValues& f) {
      return trains(f) && !has_given_rate(f) && f.text("model").starts_with("resnet") &&
             find_model("imagenet", f.text("model")) != nullptr;
    }};

constexpr Condition kUnlessReplaying{"without --load_batch",
                                     [](const FlagValues& f) { return !f.has("load_batch"); }};
constexpr Condition kWithData{"on images from --data_dir", reads_data};
constexpr Condition kWithDistortions{
    "with --distortions, on images from --data_dir",
    [](const FlagValues& f) { return reads_data(f) && f.boolean("distortions"); }};

constexpr Condition kWithSixteenBits{"in 16-bit precision", [](const FlagValues& f) {
                                       return f.boolean("use_fp16") || !f.is("precision", "fp32");
                                     }};
constexpr Condition kWithTrace{"with --trace_file", [](const FlagValues& f) { return f.has("trace_file"); }};
constexpr Condition kWithBenchmarkLog{"with --benchmark_log_dir",
                                      [](const FlagValues& f) { return f.has("benchmark_log_dir"); }};
constexpr Condition kWithEval{"with --eval", [](const FlagValues& f) { return f.boolean("eval"); }};
constexpr Condition kWithAnyEvaluation{"in a run that evaluates", [](const FlagValues& f) {
                                         return f.boolean("eval") || !evaluation_schedules(f).empty();
                                       }};

constexpr Condition kWithSeveralReplicas{"with several replicas", [](const FlagValues& f) {
                                           return f.integer("num_gpus") > 1 || worker_count(f) > 1;
                                         }};
constexpr Condition kWhenReplicated{"in training with --variable_update=replicated", [](const FlagValues& f) {
                                      return trains(f) && f.is("variable_update", "replicated");
                                    }};
constexpr Condition kInCluster{"with --job_name", [](const FlagValues& f) { return f.has("job_name"); }};

constexpr Condition kWithSsd{"with --model=ssd300",
                             [](const FlagValues& f) { return f.is("model", "ssd300"); }};
constexpr Condition kWithNcf{"with --model=ncf", [](const FlagValues& f) { return f.is("model", "ncf"); }};
constexpr Condition kInAllReduceBenchmark{"in the all-reduce benchmark", never_in_a_run};
constexpr Condition kInConvnetCommand{"in cnnbench convnet", never_in_a_run};

}  // namespace cnnbench
