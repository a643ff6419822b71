#include "flags/outputs.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "flags/devices.h"
#include "flags/training.h"

namespace cnnbench::flags {
namespace {

using SettingValue = decltype(measure::FlagSetting::value);

SettingValue typed_value(const FlagValues& flags, const Flag& flag) {
  std::string text = flags.text(flag);
  if (text.empty()) {
    return {};
  }
  if (flag.is_list) {
    return parse_list(text);
  }
  if (flag.type == FlagType::kBoolean) {
    return parse_boolean(text).value();
  }
  if (flag.type == FlagType::kInteger) {
    return parse_integer(text).value();
  }
  if (flag.type == FlagType::kReal && std::isfinite(parse_real(text).value())) {  // JSON has no infinity
    return parse_real(text).value();
  }
  return text;
}

// Every flag of a run, with the value that it came to: the given one, the default, or what the run chose.
std::vector<measure::FlagSetting> flag_settings(FlagValues flags, const measure::RunSetup& setup) {
  const bool on_gpu = std::ranges::any_of(
      setup.devices, [](const std::string& device) { return device.find("/gpu:") != std::string::npos; });
  flags.set(kDevice, on_gpu ? DeviceKind::kGpu : DeviceKind::kCpu);
  flags.set(kDataName, setup.dataset);
  flags.parse(kPrecision, setup.precision);
  // These may lie beyond what the flags accept.
  const std::pair<const Flag*, int64_t> counts[] = {{&kBatchSize, setup.batch_size},
                                                    {&kNumBatches, setup.timed_steps},
                                                    {&kNumWarmupBatches, setup.warmup_steps}};
  std::vector<measure::FlagSetting> settings;
  for (const Flag* flag : all_flags()) {
    if (!flag->is(kNotRecorded)) {
      const auto* count = std::ranges::find(counts, flag, &std::pair<const Flag*, int64_t>::first);
      settings.push_back({.name = std::string(flag->name),
                          .value = count != std::end(counts) ? count->second : typed_value(flags, *flag)});
    }
  }
  return settings;
}

run::MlPerfConfig mlperf_config(const FlagValues& flags, const measure::RunSetup& setup) {
  constexpr double kResnetRampEpochs = 5;
  const double ramp_epochs = has_given_rate(flags) ? flags[kNumLearningRateWarmupEpochs] : kResnetRampEpochs;
  const double steps_per_epoch =
      static_cast<double>(setup.training_examples) / static_cast<double>(setup.global_batch_size);
  const bool official = flags[kInputPreprocessor] == InputRecipe::kOfficialModels;
  run::MlPerfConfig config{.validation_examples = chosen_dataset(flags).validation_examples,
                           .rate_ramp_steps = static_cast<int64_t>(steps_per_epoch * ramp_epochs),
                           .uses_boxes = official || !flags[kMlPerf],
                           .subtracts_means = official || flags[kMlPerf]};
  if (flags[kEvalDuringTrainingEveryNEpochs] > 0) {
    config.first_evaluation_epoch = flags[kEvalDuringTrainingEveryNEpochs];
  } else if (flags.has(kEvalDuringTrainingAtSpecifiedEpochs)) {
    config.first_evaluation_epoch = flags[kEvalDuringTrainingAtSpecifiedEpochs].front();
  }
  return config;
}

run::StopConfig stop_config(const FlagValues& flags) {
  constexpr double kDefaultRunSeconds = 600;
  const double given = flags[kRunSeconds];
  return {.seconds = given == 0 && has_open_length(flags) ? kDefaultRunSeconds : given,
          .relative_half_width = flags[kStopAtIntervalPercent] / 100};
}

}  // namespace

bool starts_result_file(std::string_view start) {
  return start.find("schema_version\"") != std::string_view::npos;
}

// A 64-bit length, then JSON.
bool starts_safetensors(std::string_view start) {
  return start.size() > 5 && start.substr(5, 4) == std::string_view("\0\0\0{", 4);
}

bool starts_trace(std::string_view start) {
  return start.starts_with("{\"traceEvents\"") || start.starts_with("dev_stats");
}

run::WatchConfig watch_config(const FlagValues& flags, const measure::RunSetup& setup) {
  run::WatchConfig config{
      .checkpoints = checkpoint_config(flags),
      .rescue_dir = flags[kTrainDir],
      .summaries = summary_config(flags),
      .trace = {.file = flags[kTraceFile], .chrome_format = flags[kUseChromeTraceFormat]},
      .benchmark_log = {.folder = flags[kBenchmarkLogDir], .test_id = flags[kBenchmarkTestId]},
      .profile = flags[kProfile],
      .label = flags[kLabel],
      .flags = flag_settings(flags, setup)};
  if (!flags[kEval]) {
    config.stop = stop_config(flags);
    config.burn_in_period_steps = flags[kBurnIn] ? flags[kBurnInCheckEvery] : 0;
  }
  if (flags[kMlPerfComplianceLogging]) {
    config.mlperf = mlperf_config(flags, setup);
  }
  return config;
}

}  // namespace cnnbench::flags
