#include <utility>

#include "cli/commands/commands.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "run/convnet_timing.h"

namespace cnnbench {
namespace {

std::vector<std::string> networks() { return {"alexnet", "overfeat", "small_overfeat"}; }

std::vector<ConvnetPhase> chosen_phases(const FlagValues& flags) {
  std::vector<ConvnetPhase> phases;
  if (!flags[kForwardBackwardOnly]) {
    phases.push_back(ConvnetPhase::kForward);
  }
  if (!flags[kForwardOnly]) {
    phases.push_back(ConvnetPhase::kForwardBackward);
  }
  if (phases.empty()) {
    throw UsageError(
        "--forward_only and --forward_backward_only leave nothing to time. Give one, or neither to time both "
        "phases.");
  }
  return phases;
}

ExitStatus run_convnet(std::span<const std::string> arguments, const Console& console) {
  ParsedFlags parsed = parse_command_flags("convnet", arguments, 1);
  FlagValues& flags = parsed.values;
  flags.set(kModel, "convnet_" + networks()[chosen_subject("convnet", parsed)]);
  const ConvnetConfig config{
      .phases = chosen_phases(flags), .csv_file = flags[kCsvFile], .json_file = flags[kTimerJson]};
  for (const Flag* flag : FlagList{&kForwardBackwardOnly, &kCsvFile, &kTimerJson}) {
    flags.unset(*flag);
  }

  // The other flags mean what they mean to the benchmark.
  const RunConfig benchmark =
      configure(std::move(parsed), [&](const std::string& note) { console.note(note); });
  for (const Warning& warning : benchmark.warnings) {
    console.warning(warning.message);
  }
  time_convnet(config, benchmark, console);
  return ExitStatus::kSuccess;
}

}  // namespace

Command convnet_command() {
  return {.name = "convnet",
          .usage = "alexnet|overfeat|small_overfeat [FLAGS]",
          .summary =
              "Time the forward pass, then forward and backward, with no update, as the scripts of "
              "convnet-benchmarks do.",
          .run = run_convnet,
          .flags = {&kBatchSize, &kNumBatches, &kForwardOnly, &kForwardBackwardOnly, &kDataFormat, &kCsvFile,
                    &kTimerJson, &kNumWarmupBatches, &kDevice, &kPrecision, &kUseFp16, &kNumIntraThreads,
                    &kEngine, &kDisablePasses, &kTfRandomSeed, &kKernelChoice, &kFlagfile},
          .subjects = networks};
}

}  // namespace cnnbench
