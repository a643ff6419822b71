#pragma once

#include <cstdint>
#include <string_view>

#include "flags/checkpoints.h"
#include "flags/flag.h"
#include "flags/input.h"
#include "flags/workload.h"
#include "run/run_config.h"

// What a run prints, writes and measures.

namespace cnnbench::flags {

enum class ReportedLoss : uint8_t { kBase, kTotal };

// For FlagProperties::wrote.
bool starts_result_file(std::string_view start);
bool starts_safetensors(std::string_view start);
bool starts_trace(std::string_view start);

inline constexpr FlagGroup kOutputGroup{.position = 40, .title = "Output"};

inline const IntegerFlag kDisplayEvery(
    kOutputGroup, "display_every",
    "Print a progress line every this many steps, and after the first timed step.",
    {.default_text = "10", .minimum = 1, .traits = kProcedural | kInModelTest});
inline const RealFlag kDisplayPerfEwma(
    kOutputGroup, "display_perf_ewma",
    "Show an exponentially weighted moving average of the speed in progress lines: each older step weighs "
    "this fraction less. The total stays a plain mean.",
    {.maximum = 1, .traits = kOutputOnly});
inline const BooleanFlag kPrintTrainingAccuracy(
    kOutputGroup, "print_training_accuracy", "Add the batch's top-1 and top-5 accuracy to progress lines.");
inline const EnumFlag<ReportedLoss> kLossTypeToReport(
    kOutputGroup, "loss_type_to_report",
    "Report the loss without weight decay (base_loss) or with it (total_loss). Training is the same either "
    "way.",
    {.default_text = "total_loss", .choices = "base_loss,total_loss"});
inline const TextFlag kJson(kOutputGroup, "json", "Write the result to this JSON file.",
                            {.path = PathUse::kOutput,
                             .wrote = starts_result_file,
                             .traits = kOutputOnly | kNotForChildren | kInAllLinkTests});
inline const TextFlag kSaveWeights(
    kOutputGroup, "save_weights",
    "After the last step, write the weights and the optimizer state to this safetensors file.",
    {.path = PathUse::kOutput,
     .wrote = starts_safetensors,
     .loaded_by = &kLoadWeights,
     .traits = kOutputOnly | kChiefsFile | kForOneRun});
inline const TextFlag kSaveOnnx(kOutputGroup, "save_onnx",
                                "After the last step, write the network and its weights to this ONNX file.",
                                {.path = PathUse::kOutput, .traits = kOutputOnly | kChiefsFile | kForOneRun});
inline const TextFlag kSaveBatch(kOutputGroup, "save_batch",
                                 "Write the last step's images, labels and logits to this safetensors file.",
                                 {.path = PathUse::kOutput,
                                  .wrote = starts_safetensors,
                                  .loaded_by = &kLoadBatch,
                                  .traits = kOutputOnly | kChiefsFile | kForOneRun});
inline const TextFlag kTraceFile(kOutputGroup, "trace_file", "Write the timeline of one step to this file.",
                                 {.path = PathUse::kOutput,
                                  .if_empty = "no trace is written",
                                  .wrote = starts_trace,
                                  .traits = kProcedural | kChiefsFile | kForOneRun | kInModelTest});

inline constexpr Condition kWithTrace{"with --trace_file",
                                      [](const FlagValues& f) { return f.has(kTraceFile); }};
inline const BooleanFlag kUseChromeTraceFormat(
    kOutputGroup, "use_chrome_trace_format",
    "Write the timeline as Chrome trace JSON, not as TensorFlow's StepStats text.",
    {.default_text = "true", .acts = &kWithTrace, .traits = kInModelTest});
inline const TextFlag kBenchmarkLogDir(kOutputGroup, "benchmark_log_dir",
                                       "Write metric.log and benchmark_run.log to this folder.",
                                       {.path = PathUse::kFolder,
                                        .traits = kProcedural | kChiefsFile | kForOneRun});

inline constexpr Condition kWithBenchmarkLog{"with --benchmark_log_dir",
                                             [](const FlagValues& f) { return f.has(kBenchmarkLogDir); }};
inline const TextFlag kBenchmarkTestId(kOutputGroup, "benchmark_test_id",
                                       "A label to record in benchmark_run.log.",
                                       {.acts = &kWithBenchmarkLog, .traits = kOutputOnly});
inline const BooleanFlag kMlPerfComplianceLogging(
    kOutputGroup, "ml_perf_compliance_logging",
    "Print the log lines of MLPerf 0.5, for resnet50_v1.5 or ssd300.");

inline constexpr FlagGroup kMeasuringGroup{.position = 150, .title = "Measuring"};

inline const RealFlag kRunSeconds(kMeasuringGroup, "run_seconds",
                                  "Stop when the timed steps have taken this many seconds. The number of "
                                  "steps is then unlimited, unless you give one.",
                                  {.acts = &kWithoutEval, .traits = kProcedural | kSetsRunLength});
inline const RealFlag kStopAtIntervalPercent(
    kMeasuringGroup, "stop_at_interval_percent",
    "Stop when the 95% confidence interval of the speed is within this many percent of it. If no other flag "
    "limits the run, it ends after 600 seconds at the latest.",
    {.maximum = 100, .acts = &kWithoutEval, .traits = kProcedural | kSetsRunLength});
inline const BooleanFlag kBurnIn(
    kMeasuringGroup, "burn_in",
    "Stress-test the machine: report any drift in speed, and fail if repeating the same step ever gives a "
    "different result. If no other flag limits the run, it lasts 600 seconds.",
    {.acts = &kWithoutEval, .traits = kSameOnAllWorkers | kSetsRunLength});

inline constexpr Condition kInBurnIn{"with --burn_in",
                                     [](const FlagValues& f) { return f[kBurnIn] && !f[kEval]; }};
inline const IntegerFlag kBurnInCheckEvery(
    kMeasuringGroup, "burn_in_check_every", "Repeat the burn-in's check every this many timed steps.",
    {.default_text = "10", .minimum = 1, .acts = &kInBurnIn, .traits = kSameOnAllWorkers});
inline const BooleanFlag kProfile(kMeasuringGroup, "profile",
                                  "After the timed steps, profile each layer and op type against the "
                                  "machine's measured peak compute and memory bandwidth.",
                                  {.traits = kProcedural});
inline const TextFlag kLabel(kMeasuringGroup, "label", "Your name for this run, kept in the result file.",
                             {.traits = kHasOwnFact});

run::WatchConfig watch_config(const FlagValues& flags, const measure::RunSetup& setup);

}  // namespace cnnbench::flags
