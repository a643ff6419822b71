#include "cli/commands/child_flags.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "suite/each_unit.h"

namespace cnnbench::cli {
namespace {

CheckedChild dry_run_of(flags::FlagValues flags) {
  // A dry run would guess the data set from the words of the path, whereas the child looks at the files.
  if (flags.has(flags::kDataDir) && !flags.has(flags::kDataName)) {
    flags.set(flags::kDataName, flags::chosen_dataset(flags).name);
  }
  flags.set(flags::kDryRun, true);
  flags::adopt_model_defaults(flags);
  CheckedChild child;
  const run::RunConfig config = flags::configure(
      {.values = std::move(flags)}, [&](const std::string& note) { child.notes.push_back(note); });
  child.network = formatted("{} {} {}", config.setup.network_digest, config.setup.batch_size, config.rate(0));
  return child;
}

}  // namespace

suite::ChildRun ParentFlags::child_run() const {
  return {.arguments = child.arguments(),
          .time_limit = own[flags::kTimeLimit],
          .keep_diverged = own[flags::kKeepDiverged],
          .saves_work = saves_work(child)};
}

ParentFlags parse_parent_flags(std::string_view command, std::span<const std::string> arguments,
                               size_t most_words, const report::Console& console) {
  flags::ParsedFlags parsed = parse_flags(arguments, most_words);
  std::ranges::for_each(parsed.notes, [&](const std::string& note) { console.note(note); });
  ParentFlags flags{.child = std::move(parsed.values), .words = std::move(parsed.words)};
  const std::vector<const flags::Flag*>& taken = find_command(command)->flags;
  for (const flags::Flag* flag : flags::all_flags()) {
    if (!flag->is(flags::kNotForChildren) || !flags.child.given(*flag)) {
      continue;
    }
    if (std::ranges::count(taken, flag) == 0) {
      throw UsageError(
          formatted("the command {0} does not take --{1}. {2}; see cnnbench {0} --help.", command, flag->name,
                    flag == &flags::kJson || flag == &flags::kOutput ? "Give --output_dir to keep its results"
                                                                     : "Leave it out"));
    }
    flags.own.parse(*flag, flags.child.text(*flag));
    flags.child.unset(*flag);
  }
  return flags;
}

CheckedChild check_child_flags(const flags::FlagValues& flags) {
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->is(flags::kNotForChildren) && flags.given(*flag)) {
      throw UsageError(formatted("--{} is not for a single run here. {}", flag->name,
                                 flag == &flags::kJson ? "Each run's result goes below --output_dir."
                                                       : "Give it to the command itself, or leave it out."));
    }
  }
  try {
    return dry_run_of(flags);
  } catch (const UsageError&) {
    if (flags.has(flags::kDevice)) {
      throw;
    }
  }
  // A dry run takes a GPU for granted, but the child may find none.
  flags::FlagValues on_cpu = flags;
  on_cpu.set(flags::kDevice, flags::DeviceKind::kCpu);
  return dry_run_of(on_cpu);
}

bool saves_checkpoints(const flags::FlagValues& flags) {
  return flags.has(flags::kTrainDir) && flags::trains(flags);
}

bool saves_work(const flags::FlagValues& flags) {
  return saves_checkpoints(flags) || flags.has(flags::kSaveWeights) || flags.has(flags::kSaveOnnx);
}

void require_repeatable(const flags::FlagValues& flags) {
  if (saves_checkpoints(flags)) {
    throw UsageError(
        "--train_dir would make each trial go on from the one before it. Leave it out, or give a suite's "
        "case one trial.");
  }
}

bool sets_run_length(const flags::FlagValues& flags) {
  return std::ranges::any_of(flags::all_flags(), [&](const flags::Flag* flag) {
    return flag->is(flags::kSetsRunLength) && flags.changed(*flag);
  });
}

flags::FlagValues as_memory_probe(flags::FlagValues flags) {
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->is(flags::kSetsRunLength)) {
      flags.unset(*flag);
    }
  }
  flags.set(flags::kNumWarmupBatches, 1);
  flags.set(flags::kNumBatches, 1);
  return flags;
}

TrialsFolder::TrialsFolder(const flags::FlagValues& own, bool may_retry) : path_(own[flags::kOutputDir]) {
  if (path_.empty()) {
    path_ = scratch_.emplace().path();
    return;
  }
  create_folder(path_, "output_dir");
  std::error_code ignored;
  if (std::ranges::any_of(std::filesystem::directory_iterator(path_, ignored),
                          [&](const std::filesystem::path& entry) {
                            return !(may_retry && entry.filename() == suite::kUnfinishedFileName);
                          })) {
    throw UsageError(
        formatted("'{}' is not empty, and old results would mix with the new. Give another --output_dir.",
                  path_.string()));
  }
}

}  // namespace cnnbench::cli
