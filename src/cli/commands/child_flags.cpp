#include "cli/commands/child_flags.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "suite/each_unit.h"

namespace cnnbench {
namespace {

CheckedChild dry_run_of(FlagValues flags) {
  // A dry run would guess the data set from the words of the path, whereas the child looks at the files.
  if (flags.has(kDataDir) && !flags.has(kDataName)) {
    flags.set(kDataName, chosen_dataset(flags).name);
  }
  flags.set(kDryRun, true);
  adopt_model_defaults(flags);
  CheckedChild child;
  const RunConfig config =
      configure({.values = std::move(flags)}, [&](const std::string& note) { child.notes.push_back(note); });
  child.network = formatted("{} {} {}", config.setup.network_digest, config.setup.batch_size, config.rate(0));
  return child;
}

}  // namespace

ChildRun ParentFlags::child_run() const {
  return {.arguments = child.arguments(),
          .time_limit = own[kTimeLimit],
          .keep_diverged = own[kKeepDiverged],
          .saves_work = saves_work(child)};
}

ParentFlags parse_parent_flags(std::string_view command, std::span<const std::string> arguments,
                               size_t most_words, const Console& console) {
  ParsedFlags parsed = parse_flags(arguments, most_words);
  std::ranges::for_each(parsed.notes, [&](const std::string& note) { console.note(note); });
  ParentFlags flags{.child = std::move(parsed.values), .words = std::move(parsed.words)};
  const std::vector<const Flag*>& taken = find_command(command)->flags;
  for (const Flag* flag : all_flags()) {
    if (!flag->is(kNotForChildren) || !flags.child.given(*flag)) {
      continue;
    }
    if (std::ranges::count(taken, flag) == 0) {
      throw UsageError(formatted(
          "the command {0} does not take --{1}. {2}; see cnnbench {0} --help.", command, flag->name,
          flag == &kJson || flag == &kOutput ? "Give --output_dir to keep its results" : "Leave it out"));
    }
    flags.own.parse(*flag, flags.child.text(*flag));
    flags.child.unset(*flag);
  }
  return flags;
}

CheckedChild check_child_flags(const FlagValues& flags) {
  for (const Flag* flag : all_flags()) {
    if (flag->is(kNotForChildren) && flags.given(*flag)) {
      throw UsageError(formatted("--{} is not for a single run here. {}", flag->name,
                                 flag == &kJson ? "Each run's result goes below --output_dir."
                                                : "Give it to the command itself, or leave it out."));
    }
  }
  try {
    return dry_run_of(flags);
  } catch (const UsageError&) {
    if (flags.has(kDevice)) {
      throw;
    }
  }
  // A dry run takes a GPU for granted, but the child may find none.
  FlagValues on_cpu = flags;
  on_cpu.set(kDevice, DeviceKind::kCpu);
  return dry_run_of(on_cpu);
}

bool saves_checkpoints(const FlagValues& flags) { return flags.has(kTrainDir) && trains(flags); }

bool saves_work(const FlagValues& flags) { return saves_checkpoints(flags) || flags.has(kSaveWeights); }

void require_repeatable(const FlagValues& flags) {
  if (saves_checkpoints(flags)) {
    throw UsageError(
        "--train_dir would make each trial go on from the one before it. Leave it out, or give a suite's "
        "case one trial.");
  }
}

bool sets_run_length(const FlagValues& flags) {
  return std::ranges::any_of(
      all_flags(), [&](const Flag* flag) { return flag->is(kSetsRunLength) && flags.changed(*flag); });
}

FlagValues as_memory_probe(FlagValues flags) {
  for (const Flag* flag : all_flags()) {
    if (flag->is(kSetsRunLength)) {
      flags.unset(*flag);
    }
  }
  flags.set(kNumWarmupBatches, 1);
  flags.set(kNumBatches, 1);
  return flags;
}

TrialsFolder::TrialsFolder(const FlagValues& own, bool may_retry) : path_(own[kOutputDir]) {
  if (path_.empty()) {
    path_ = scratch_.emplace().path();
    return;
  }
  create_folder(path_, "output_dir");
  std::error_code ignored;
  if (std::ranges::any_of(std::filesystem::directory_iterator(path_, ignored),
                          [&](const std::filesystem::path& entry) {
                            return !(may_retry && entry.filename() == kUnfinishedFileName);
                          })) {
    throw UsageError(
        formatted("'{}' is not empty, and old results would mix with the new. Give another --output_dir.",
                  path_.string()));
  }
}

}  // namespace cnnbench
