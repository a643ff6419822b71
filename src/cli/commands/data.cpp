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
#include "training/task.h"

namespace cnnbench::cli {
namespace {

// The data set's folder may stand by itself or be given as --data_dir. The result has it in that flag.
flags::FlagValues parse_data_flags(std::string_view command, std::span<const std::string> arguments) {
  flags::ParsedFlags parsed = parse_command_flags(command, arguments, 1);
  if (!parsed.words.empty() && !parsed.values.has(flags::kDataDir)) {
    parsed.values.set(flags::kDataDir, parsed.words.front());
    parsed.words.clear();
  }
  if (!parsed.words.empty() || !parsed.values.has(flags::kDataDir)) {
    throw UsageError(
        formatted("after '{}', give the data set's folder once, by itself or as --data_dir.", command));
  }
  flags::translate_data_name(parsed.values);
  const std::string_view dataset = flags::chosen_dataset(parsed.values).name;
  if (parsed.values.has(flags::kDataName) && dataset != "imagenet" && dataset != "cifar10") {
    throw UsageError(
        formatted("'{}' cannot read {}. Give --data_name=imagenet or cifar10 if the files are theirs.",
                  command, dataset));
  }
  return std::move(parsed.values);
}

int thread_count(const flags::FlagValues& flags) {
  const auto wanted = static_cast<int>(flags[flags::kDatasetsNumPrivateThreads]);
  return wanted > 0 ? wanted : usable_cpus();
}

ExitStatus convert(std::span<const std::string> arguments, const report::Console& console) {
  const flags::ParsedFlags parsed = parse_command_flags("convert_images", arguments, 2);
  if (parsed.words.size() < 2 || std::ranges::count(parsed.words, "") > 0) {
    throw UsageError("after 'convert_images', give the folder of images and a folder for the shards.");
  }
  ThreadPool pool(thread_count(parsed.values));
  const input::ConvertConfig config{.source = parsed.words[0],
                                    .target = parsed.words[1],
                                    .shards = parsed.values[flags::kNumShards],
                                    .seed = static_cast<uint64_t>(parsed.values[flags::kTfRandomSeed]),
                                    .note = [&](const std::string& text) { console.note(text); }};
  for (const input::ConvertedSplit& done : input::convert_images(config, pool)) {
    console.print(formatted("{}: images {}, classes {}, shards {}, {}", input::name_of(done.split),
                            done.images, done.classes, done.shards, format_bytes(done.bytes)));
  }
  return ExitStatus::kSuccess;
}

std::string describe(const input::DataReport& report, const input::DataFiles& data, input::Split split) {
  std::string text =
      formatted("{}: {} in '{}'\n  Files:    {}\n  Examples: {}", input::name_of(split),
                input::name_of(data.layout), data.folder.string(), data.files.size(), report.examples);
  if (const auto& labels = report.examples_by_label; !labels.empty()) {
    const auto [rarest, commonest] =
        std::ranges::minmax_element(labels, {}, [](const auto& entry) { return entry.second; });
    text += formatted("\n  Labels:   {} in use, from {} to {}, with {} to {} examples each", labels.size(),
                      labels.begin()->first, labels.rbegin()->first, rarest->second, commonest->second);
  }
  if (report.examples > 0) {
    text += formatted("\n  Images:   {}x{} to {}x{} pixels, {} on average", report.smallest.width,
                      report.smallest.height, report.largest.width, report.largest.height,
                      format_bytes(report.bytes / report.examples));
  }
  return text + formatted("\n  Faults:   {}", report.fault_count);
}

// Returns whether the split is sound.
bool check_split(const input::DataFiles& data, input::Split split, const flags::FlagValues& flags,
                 const report::Console& console) {
  const input::Dataset dataset = flags::chosen_dataset(flags);
  input::Labelling labelling;
  if (flags.given(flags::kModel) || flags.has(flags::kFirstLabel)) {
    const models::Model model = flags::chosen_model(flags);
    const input::InputConfig input = flags::input_config(flags, model);
    if (flags.given(flags::kModel)) {
      input.files(split);  // throws if the model needs another kind of labels
    }
    labelling = {.classes = model.classes, .first_label = input.labelling.first_label};
  }
  input::require_fit(data, dataset, labelling);
  labelling.classes = labelling.classes > 0 ? labelling.classes : dataset.classes;
  ThreadPool pool(thread_count(flags));
  print_notes(data.notes, console);
  const input::DataReport report = input::check_data(data, split, labelling, pool);
  console.print(describe(report, data, split));
  for (const std::string& fault : report.faults) {
    console.error(fault);
  }
  if (report.fault_count > input::kMostFaultsKept) {
    console.error(formatted("{} more faults are not shown.", report.fault_count - input::kMostFaultsKept));
  }
  if (report.examples == 0 && report.fault_count == 0) {
    console.error(formatted("the {} files in '{}' hold no records. Copy or convert them again.",
                            input::name_of(split), data.folder.string()));
  }
  return report.examples > 0 && report.fault_count == 0;
}

ExitStatus check(std::span<const std::string> arguments, const report::Console& console) {
  const flags::FlagValues flags = parse_data_flags("check_data", arguments);
  const std::string data_dir = flags[flags::kDataDir];
  std::optional<input::DataFiles> validation;
  std::optional<std::string> validation_fault;  // which is no reason to leave the training split unchecked
  try {
    validation = input::look_for_data_files(data_dir, input::Split::kValidation);
  } catch (const RunError& fault) {
    validation_fault = fault.what();
  }
  const std::optional<input::DataFiles> training =
      validation || validation_fault ? input::look_for_data_files(data_dir, input::Split::kTraining)
                                     : input::find_data_files(data_dir, input::Split::kTraining);
  bool sound = !validation_fault;
  for (const input::Split split : {input::Split::kTraining, input::Split::kValidation}) {
    if (const std::optional<input::DataFiles>& data =
            split == input::Split::kTraining ? training : validation) {
      sound = check_split(*data, split, flags, console) && sound;
    } else if (split == input::Split::kValidation && validation_fault) {
      console.error(*validation_fault);
    } else {
      console.print(formatted("{}: none", input::name_of(split)));
    }
  }
  return success_if(sound);
}

// The benchmark on synthetic images, briefly and in silence.
run::RunConfig network_config(const flags::FlagValues& flags, const report::Console& console) {
  flags::ParsedFlags network;
  network.values.set(flags::kDataName, flags::chosen_dataset(flags).name);
  network.values.set(flags::kNumWarmupBatches, 2);
  network.values.set(flags::kNumBatches, 5);
  network.values.set(flags::kForwardOnly, !flags::trains(flags));
  for (const flags::Flag* flag :
       flags::FlagList{&flags::kModel, &flags::kInputShape, &flags::kBatchSize, &flags::kNumBatches,
                       &flags::kDevice, &flags::kPrecision, &flags::kNumIntraThreads}) {
    if (flags.given(*flag)) {
      network.values.parse(*flag, flags.text(*flag));
    }
  }
  return flags::configure(std::move(network), [&](const std::string& note) { console.note(note); });
}

double time_network(const run::RunConfig& config, const report::Console& console) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> nowhere(std::fopen("/dev/null", "w"), close);
  if (!nowhere) {
    throw RunError("cannot open /dev/null. Leave --model out to time the input alone.");
  }
  console.remark("Timing the network on synthetic images");
  return run::run_benchmark(config, report::Console(nowhere.get(), nowhere.get())).result.images_per_second();
}

std::string_view verdict(const input::StageRates& rates, std::optional<double> network) {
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

std::string format_rates(const input::StageRates& rates, std::optional<double> network) {
  std::vector<report::TableRow> rows = {{"Stage", "images/sec", "Timed on"}};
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
  return formatted("Threads: {}\n{}\nThe limit is {}", rates.threads, report::TextTable{"lrl", rows}.text(),
                   verdict(rates, network));
}

ExitStatus run_time_input(std::span<const std::string> arguments, const report::Console& console) {
  const flags::FlagValues flags = parse_data_flags("time_input", arguments);
  const models::Model& model = flags::chosen_model(flags);
  for (const measure::Warning& warning :
       flags::survey_data(flags, [&](const std::string& note) { console.note(note); })) {
    console.warning(warning.message);
  }
  const input::Split split = flags[flags::kEval] ? input::Split::kValidation : input::Split::kTraining;
  const input::InputConfig input = flags::input_config(flags, model);
  const std::optional<run::RunConfig> network =
      flags.given(flags::kModel) ? std::optional(network_config(flags, console)) : std::nullopt;
  const int64_t batch_size = flags::chosen_batch_size(flags, model);
  const input::StageRates rates = input::time_stages(
      {.files = input.files(split),
       .split = split,
       .pipeline = static_cast<const input::PipelineOptions&>(input),
       .shape = training::make_task(
                    model, input.labelling.classes > 0 ? input.labelling.classes : input.dataset->classes)
                    ->batch_shape(batch_size),
       .seed = static_cast<uint64_t>(flags[flags::kTfRandomSeed]),
       .seconds = flags[flags::kStageSeconds]});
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
       .flags = {&flags::kNumShards, &flags::kDatasetsNumPrivateThreads, &flags::kTfRandomSeed}},
      {.name = "check_data",
       .usage = "FOLDER [FLAGS]",
       .summary = "Decode every example of a data set, count them, and list all damage.",
       .run = check,
       .flags = {&flags::kDataDir, &flags::kDataName, &flags::kModel, &flags::kInputShape,
                 &flags::kFirstLabel, &flags::kDatasetsNumPrivateThreads}},
      {.name = "time_input",
       .usage = "FOLDER [FLAGS]",
       .summary =
           "Time the input pipeline alone, stage by stage, and with --model the network, to find the limit.",
       .run = run_time_input,
       .flags = {&flags::kDataDir,
                 &flags::kDataName,
                 &flags::kStageSeconds,
                 &flags::kModel,
                 &flags::kInputShape,
                 &flags::kBatchSize,
                 &flags::kEval,
                 &flags::kResizeMethod,
                 &flags::kDistortions,
                 &flags::kDistortColorInYiq,
                 &flags::kInputPreprocessor,
                 &flags::kMlPerf,
                 &flags::kCropFraction,
                 &flags::kFirstLabel,
                 &flags::kDatasetsNumPrivateThreads,
                 &flags::kDatasetsParallelInterleaveCycleLength,
                 &flags::kDatasetsUseCaching,
                 &flags::kDatasetsRepeatCachedSample,
                 &flags::kForwardOnly,
                 &flags::kNumBatches,
                 &flags::kDevice,
                 &flags::kPrecision,
                 &flags::kNumIntraThreads,
                 &flags::kTfRandomSeed,
                 &flags::kFlagfile}}};
}

}  // namespace cnnbench::cli
