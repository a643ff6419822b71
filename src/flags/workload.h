#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "flags/flag.h"
#include "measure/run_setup.h"
#include "models/model.h"

// Which model runs, in which mode, and for how long.

namespace cnnbench::flags {

std::vector<std::string> model_names();  // of all data sets, each once
bool trains(const FlagValues& flags);
bool names_onnx_file(const FlagValues& flags);  // in --model

inline constexpr Condition kWhenTraining{"in training", trains};
inline constexpr Condition kInAllReduceBenchmark{"in the all-reduce benchmark"};

inline constexpr FlagGroup kWorkloadGroup{.position = 10, .title = "What to run"};

inline const TextFlag kModel(
    kWorkloadGroup, "model",
    "The network to run: a built-in model, or the path of an ONNX file or a model file.",
    {.default_text = "trivial",
     .known_values = model_names,
     .path = PathUse::kInput,
     .traits = kHasOwnFact | kInModelTest});

inline constexpr Condition kWithOnnxFile{"with --model=FILE.onnx", names_onnx_file};
inline const TextFlag kInputShape(
    kWorkloadGroup, "input_shape",
    "The size of one image where an ONNX file leaves it open, as HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS.",
    {.acts = &kWithOnnxFile, .traits = kInModelTest});
inline const IntegerFlag kBatchSize(kWorkloadGroup, "batch_size",
                                    "Examples per replica in each step. 0 or less: the model's default.",
                                    {.default_text = "0",
                                     .minimum = -kLargestBatch,
                                     .maximum = kLargestBatch,
                                     .traits = kHasOwnFact | kInModelTest});
inline const IntegerFlag kNumBatches(kWorkloadGroup, "num_batches",
                                     "The number of steps to time. Unset or 0: 100.",
                                     {.traits = kHasOwnFact | kSetsRunLength | kInModelTest});
inline const RealFlag kNumEpochs(
    kWorkloadGroup, "num_epochs",
    "Time this many epochs, rounded up to whole steps, instead of --num_batches.",
    {.maximum = kMostEpochs, .traits = kProcedural | kSetsRunLength | kInModelTest});
inline const IntegerFlag kNumWarmupBatches(
    kWorkloadGroup, "num_warmup_batches",
    "Untimed warm-up steps, which do the same work as timed ones. Unset: 10.",
    {.traits = kHasOwnFact | kInModelTest});

inline constexpr Condition kWhenWarmupIsUnset{"without --num_warmup_batches",
                                              [](const FlagValues& f) { return !f.has(kNumWarmupBatches); }};
inline const IntegerFlag kAutotuneThreshold(
    kWorkloadGroup, "autotune_threshold",
    "Warm up for 5 times this number squared steps, if that is more than 10.",
    {.maximum = 1e6, .acts = &kWhenWarmupIsUnset, .traits = kInModelTest});
inline const BooleanFlag kForwardOnly(
    kWorkloadGroup, "forward_only",
    "Time inference: no gradients, no dropout, and batch norm uses its moving statistics.",
    {.traits = kHasOwnFact | kBooleanInLogs});
inline const BooleanFlag kDropout(kWorkloadGroup, "dropout",
                                  "With --nodropout, dropout layers pass their input through, so that "
                                  "results can be compared with other frameworks.",
                                  {.default_text = "true"});
inline const IntegerFlag kTfRandomSeed(
    kWorkloadGroup, "tf_random_seed",
    "The random seed for the initial weights, the synthetic input, and the shuffling and cropping of real "
    "images.",
    {.default_text = "1234", .minimum = -kInfinity, .maximum = kInfinity, .traits = kHasOwnFact});
inline const TextFlag kLoadWeights(
    kWorkloadGroup, "load_weights",
    "Load the initial weights from this safetensors file. Optimizer state is optional.",
    {.path = PathUse::kInput, .traits = kProcedural | kChiefsFile});
inline const BooleanFlag kStrict(
    kWorkloadGroup, "strict",
    "Exit with status 1 if the loss or the logits become NaN or infinite, or if the logits become constant.",
    {.traits = kOutputOnly | kInPairsTest});

inline constexpr MissingFeature kTensorRt{
    "TensorRT", "A later version brings it. Leave the flag out to time inference on the native engine."};
inline const NameFlag kTrtMode(kWorkloadGroup, "trt_mode",
                               "Run inference through TensorRT, in this precision.",
                               {.choices = "FP32,FP16,INT8", .missing = &kTensorRt});

inline constexpr Condition kWithSsd{"with --model=ssd300",
                                    [](const FlagValues& f) { return f[kModel] == "ssd300"; }};
inline constexpr Condition kWithNcf{"with --model=ncf",
                                    [](const FlagValues& f) { return f[kModel] == "ncf"; }};
inline const TextFlag kBackboneModelPath(kWorkloadGroup, "backbone_model_path",
                                         "A ResNet-34 checkpoint that initializes the detector's backbone.",
                                         {.path = PathUse::kInput, .acts = &kWithSsd});
inline const BooleanFlag kSparseToDenseGrads(
    kWorkloadGroup, "sparse_to_dense_grads",
    "Convert the embeddings' sparse gradients to dense ones before the update.", {.acts = &kWithNcf});
inline const IntegerFlag kItersPerStep(kWorkloadGroup, "iters_per_step",
                                       "All-reduce operations in each timed step.",
                                       {.default_text = "5",
                                        .minimum = 1,
                                        .acts = &kInAllReduceBenchmark,
                                        .traits = kInModelTest | kSameInLinkTests});

// One of the data set's models, or else the one that the file of that name describes. Throws a UsageError,
// or a RunError for a damaged ONNX file.
models::Model chosen_model(const FlagValues& flags);

// Sets the flags for which the model has defaults of its own, unless they are given.
void adopt_model_defaults(FlagValues& flags);

// Of one replica.
int64_t chosen_batch_size(const FlagValues& flags, const models::Model& model);

measure::Mode chosen_mode(const FlagValues& flags);

inline constexpr int64_t kDefaultTimedSteps = 100;

// A length as the flags give it, in one unit or the other. 0 means unset.
struct GivenLength {
  int64_t batches = 0;
  double epochs = 0;

  int64_t steps(int64_t examples_per_epoch, int64_t global_batch_size) const;
};

// An evaluation without a length of its own takes the run's.
GivenLength given_length(const FlagValues& flags, bool of_evaluation);

// Whether the run is to end by the clock or by its confidence interval, and no number of steps was given.
bool has_open_length(const FlagValues& flags);

struct RunLength {
  int64_t warmup_steps = 0;
  bool warmup_was_rounded = false;
  int64_t timed_steps = 0;
  double epochs = 0;
};

RunLength run_length(const FlagValues& flags, int64_t global_batch_size);

}  // namespace cnnbench::flags
