#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <utility>

#include "base/resources.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "input/tools/check.h"
#include "input/tools/convert.h"
#include "input/tools/stage_timer.h"
#include "report/text_table.h"
#include "run/benchmark.h"

namespace cnnbench {
namespace {

// The data set's folder may stand by itself or be given as --data_dir. The result has it in that flag.
FlagValues parse_data_flags(std::string_view command, std::span<const std::string> arguments) {
  ParsedFlags parsed = parse_command_flags(command, arguments, 1);
  if (!parsed.words.empty() && !parsed.values.has(kDataDir)) {
    parsed.values.set(kDataDir, parsed.words.front());
    parsed.words.clear();
  }
  if (!parsed.words.empty() || !parsed.values.has(kDataDir)) {
    throw UsageError(
        formatted("after '{}', give the data set's folder once, by itself or as --data_dir.", command));
  }
  translate_data_name(parsed.values);
  const std::string_view dataset = chosen_dataset(parsed.values).name;
  if (parsed.values.has(kDataName) && dataset != "imagenet" && dataset != "cifar10") {
    throw UsageError(
        formatted("'{}' cannot read {}. Give --data_name=imagenet or cifar10 if the files are theirs.",
                  command, dataset));
  }
  return std::move(parsed.values);
}

int thread_count(const FlagValues& flags) {
  const auto wanted = static_cast<int>(flags[kDatasetsNumPrivateThreads]);
  return wanted > 0 ? wanted : usable_cpus();
}

ExitStatus convert(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_command_flags("convert_images", arguments, 2);
  if (parsed.words.size() < 2 || std::ranges::count(parsed.words, "") > 0) {
    throw UsageError("after 'convert_images', give the folder of images and a folder for the shards.");
  }
  ThreadPool pool(thread_count(parsed.values));
  const ConvertConfig config{.source = parsed.words[0],
                             .target = parsed.words[1],
                             .shards = parsed.values[kNumShards],
                             .seed = static_cast<uint64_t>(parsed.values[kTfRandomSeed]),
                             .note = [&](const std::string& text) { console.note(text); }};
  for (const ConvertedSplit& done : convert_images(config, pool)) {
    console.print(formatted("{}: images {}, classes {}, shards {}, {}", name_of(done.split), done.images,
                            done.classes, done.shards, format_bytes(done.bytes)));
  }
  return ExitStatus::kSuccess;
}

std::string describe(const DataReport& report, const DataFiles& data, Split split) {
  std::string text =
      formatted("{}: {} in '{}'\n  Files:    {}\n  Examples: {}", name_of(split), name_of(data.layout),
                data.folder.string(), data.files.size(), report.examples);
  if (report.examples > 0) {
    const auto& labels = report.examples_by_label;
    const auto [rarest, commonest] =
        std::ranges::minmax_element(labels, {}, [](const auto& entry) { return entry.second; });
    text += formatted("\n  Labels:   {} in use, from {} to {}, with {} to {} examples each", labels.size(),
                      labels.begin()->first, labels.rbegin()->first, rarest->second, commonest->second);
    text += formatted("\n  Images:   {}x{} to {}x{} pixels, {} on average", report.smallest.width,
                      report.smallest.height, report.largest.width, report.largest.height,
                      format_bytes(report.bytes / report.examples));
  }
  return text + formatted("\n  Faults:   {}", report.fault_count);
}

// Returns whether the split is sound.
bool check_split(const DataFiles& data, Split split, const FlagValues& flags, const Console& console) {
  const Dataset dataset = chosen_dataset(flags);
  require_fit(data, dataset);
  ThreadPool pool(thread_count(flags));
  print_notes(data.notes, console);
  const DataReport report = check_data(data, split, dataset.classes, pool);
  console.print(describe(report, data, split));
  for (const std::string& fault : report.faults) {
    console.error(fault);
  }
  if (report.fault_count > kMostFaultsKept) {
    console.error(formatted("{} more faults are not shown.", report.fault_count - kMostFaultsKept));
  }
  if (report.examples == 0 && report.fault_count == 0) {
    console.error(formatted("the {} files in '{}' hold no records. Copy or convert them again.",
                            name_of(split), data.folder.string()));
  }
  return report.examples > 0 && report.fault_count == 0;
}

ExitStatus check(std::span<const std::string> arguments, const Console& console) {
  const FlagValues flags = parse_data_flags("check_data", arguments);
  const std::string data_dir = flags[kDataDir];
  std::optional<DataFiles> validation;
  std::optional<std::string> validation_fault;  // which is no reason to leave the training split unchecked
  try {
    validation = look_for_data_files(data_dir, Split::kValidation);
  } catch (const RunError& fault) {
    validation_fault = fault.what();
  }
  const std::optional<DataFiles> training = validation || validation_fault
                                                ? look_for_data_files(data_dir, Split::kTraining)
                                                : find_data_files(data_dir, Split::kTraining);
  bool sound = !validation_fault;
  for (const Split split : {Split::kTraining, Split::kValidation}) {
    if (const std::optional<DataFiles>& data = split == Split::kTraining ? training : validation) {
      sound = check_split(*data, split, flags, console) && sound;
    } else if (split == Split::kValidation && validation_fault) {
      console.error(*validation_fault);
    } else {
      console.print(formatted("{}: none", name_of(split)));
    }
  }
  return success_if(sound);
}

// The benchmark on synthetic images, briefly and in silence.
RunConfig network_config(const FlagValues& flags, const Console& console) {
  ParsedFlags network;
  network.values.set(kDataName, chosen_dataset(flags).name);
  network.values.set(kNumWarmupBatches, 2);
  network.values.set(kNumBatches, 5);
  network.values.set(kForwardOnly, !trains(flags));
  for (const Flag* flag :
       FlagList{&kModel, &kBatchSize, &kNumBatches, &kDevice, &kPrecision, &kNumIntraThreads}) {
    if (flags.given(*flag)) {
      network.values.parse(*flag, flags.text(*flag));
    }
  }
  return configure(std::move(network), [&](const std::string& note) { console.note(note); });
}

double time_network(const RunConfig& config, const Console& console) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> nowhere(std::fopen("/dev/null", "w"), close);
  if (!nowhere) {
    throw RunError("cannot open /dev/null. Leave --model out to time the input alone.");
  }
  console.remark("Timing the network on synthetic images");
  return run_benchmark(config, Console(nowhere.get(), nowhere.get())).result.images_per_second();
}

std::string_view verdict(const StageRates& rates, std::optional<double> network) {
  if (network && *network < std::min(rates.pipeline, rates.read)) {
    return "the network. The input keeps up with it.";
  }
  if (rates.read < rates.computing()) {
    return "the disk. Use a faster one, or --datasets_use_caching if the data fits in memory.";
  }
  if (rates.decode <= std::min(rates.resize, rates.distort.value_or(rates.decode))) {
    return "decoding. Use more CPUs, or store smaller images.";
  }
  return "preprocessing. Use more CPUs, --resize_method=bilinear or --nodistortions.";
}

std::string format_rates(const StageRates& rates, std::optional<double> network) {
  std::vector<TableRow> rows = {{"Stage", "images/sec", "Timed on"}};
  const auto add = [&](const char* stage, std::optional<double> rate, const std::string& detail) {
    if (rate) {
      rows.push_back({stage, formatted("{:.1f}", *rate), detail});
    }
  };
  add("read", rates.read,
      formatted("the files, at {}/s", format_bytes(static_cast<int64_t>(rates.read_bytes))));
  add("decode", rates.decode, "records in memory");
  add("resize", rates.resize, "decoded images");
  add("distort", rates.distort, "resized images");
  add("pipeline", rates.pipeline, "the files, with all of the above");
  add("network", network, "synthetic images");
  return formatted("Threads: {}\n{}\nThe limit is {}", rates.threads, TextTable{"lrl", rows}.text(),
                   verdict(rates, network));
}

ExitStatus run_time_input(std::span<const std::string> arguments, const Console& console) {
  const FlagValues flags = parse_data_flags("time_input", arguments);
  const Model& model = chosen_model(flags);
  for (const Warning& warning : survey_data(flags, [&](const std::string& note) { console.note(note); })) {
    console.warning(warning.message);
  }
  const Split split = flags[kEval] ? Split::kValidation : Split::kTraining;
  const InputConfig input = input_config(flags);
  const std::optional<RunConfig> network =
      flags.given(kModel) ? std::optional(network_config(flags, console)) : std::nullopt;
  const int64_t batch_size = chosen_batch_size(flags, model);
  const StageRates rates = time_stages(
      {.files = input.files(split),
       .split = split,
       .pipeline = static_cast<const PipelineOptions&>(input),
       .shape = {.examples = batch_size, .side = model.image_side, .classes = input.dataset->classes},
       .seed = static_cast<uint64_t>(flags[kTfRandomSeed]),
       .seconds = flags[kStageSeconds]});
  console.print(format_rates(rates, network ? std::optional(time_network(*network, console)) : std::nullopt));
  return ExitStatus::kSuccess;
}

}  // namespace

std::vector<Command> data_commands() {
  return {
      {.name = "convert_images",
       .usage = "IMAGE_FOLDER SHARD_FOLDER [FLAGS]",
       .summary = "Convert folders of images, one for each class, to TFRecord shards.",
       .run = convert,
       .flags = {&kNumShards, &kDatasetsNumPrivateThreads, &kTfRandomSeed}},
      {.name = "check_data",
       .usage = "FOLDER [FLAGS]",
       .summary = "Decode every example of a data set, count them, and list all damage.",
       .run = check,
       .flags = {&kDataDir, &kDataName, &kDatasetsNumPrivateThreads}},
      {.name = "time_input",
       .usage = "FOLDER [FLAGS]",
       .summary =
           "Time the input pipeline alone, stage by stage, and with --model the network, to find the limit.",
       .run = run_time_input,
       .flags = {&kDataDir,
                 &kDataName,
                 &kStageSeconds,
                 &kModel,
                 &kBatchSize,
                 &kEval,
                 &kResizeMethod,
                 &kDistortions,
                 &kDistortColorInYiq,
                 &kInputPreprocessor,
                 &kMlPerf,
                 &kDatasetsNumPrivateThreads,
                 &kDatasetsParallelInterleaveCycleLength,
                 &kDatasetsUseCaching,
                 &kDatasetsRepeatCachedSample,
                 &kForwardOnly,
                 &kNumBatches,
                 &kDevice,
                 &kPrecision,
                 &kNumIntraThreads,
                 &kTfRandomSeed,
                 &kFlagfile}}};
}

}  // namespace cnnbench
