#include "cli/commands/data.h"

#include <algorithm>

#include "base/format.h"
#include "base/resources.h"
#include "base/text.h"
#include "cli/commands/data_flags.h"
#include "cli/commands/table.h"
#include "cli/commands/time_input.h"
#include "cli/config/input_flags.h"
#include "input/tools/check.h"
#include "input/tools/convert.h"

namespace cnnbench {
namespace {

int thread_count(const FlagValues& flags) {
  const auto wanted = static_cast<int>(flags.integer("datasets_num_private_threads"));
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
                             .shards = parsed.values.integer("num_shards"),
                             .seed = static_cast<uint64_t>(parsed.values.integer("tf_random_seed")),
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
  for (const std::string& note : data.notes) {
    console.note(note);
  }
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
  const std::string data_dir = flags.text("data_dir");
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
  return sound ? ExitStatus::kSuccess : ExitStatus::kFailedRun;
}

}  // namespace

std::vector<Command> data_commands() {
  return {{.name = "convert_images",
           .usage = "IMAGE_FOLDER SHARD_FOLDER [FLAGS]",
           .summary = "Convert folders of images, one for each class, to TFRecord shards.",
           .run = convert,
           .flags = "num_shards datasets_num_private_threads tf_random_seed"},
          {.name = "check_data",
           .usage = "FOLDER [FLAGS]",
           .summary = "Decode every example of a data set, count them, and list all damage.",
           .run = check,
           .flags = "data_dir data_name datasets_num_private_threads"},
          time_input_command()};
}

}  // namespace cnnbench
