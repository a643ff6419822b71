#include "cli/commands/child_flags.h"

#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "base/text_file.h"
#include "cli/commands/table.h"
#include "cli/config/model_flags.h"
#include "cli/configure.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

constexpr const char* kRunLengthFlags[] = {"num_batches", "num_epochs", "run_seconds",
                                           "stop_at_interval_percent", "burn_in"};

// Those that make a child do something other than a run, or that only a command reads.
std::vector<const Flag*> flags_for_parents() {
  std::vector<const Flag*> flags = {find_flag("json")};
  for (const FlagGroup* group : {&kSuiteFlags, &kResultFlags, &kScalingFlags, &kProgramFlags}) {
    for (const Flag& flag : group->flags) {
      flags.push_back(&flag);
    }
  }
  return flags;
}

std::vector<std::string> notes_of_a_dry_run(FlagValues flags) {
  flags.set(*find_flag("dry_run"), "true");
  adopt_model_defaults(flags);
  std::vector<std::string> notes;
  configure({.values = std::move(flags)}, [&](const std::string& note) { notes.push_back(note); });
  return notes;
}

}  // namespace

ChildRun ParentFlags::child_run() const {
  return {.arguments = child.arguments(),
          .time_limit = own.real("time_limit"),
          .keep_diverged = own.boolean("keep_diverged")};
}

ParentFlags parse_parent_flags(std::string_view command, std::span<const std::string> arguments,
                               size_t most_words, const Console& console) {
  ParsedFlags parsed = parse_flags(arguments, most_words);
  std::ranges::for_each(parsed.notes, [&](const std::string& note) { console.note(note); });
  ParentFlags flags{.child = std::move(parsed.values), .words = std::move(parsed.words)};
  const std::vector<const Flag*> taken = flags_of(*find_command(command));
  for (const Flag* flag : flags_for_parents()) {
    if (!flags.child.given(flag->name)) {
      continue;
    }
    if (std::ranges::count(taken, flag) == 0) {
      throw UsageError(
          formatted("the command {0} does not take --{1}. {2}; see cnnbench {0} --help.", command, flag->name,
                    flag->name == "json" || flag->name == "output" ? "Give --output_dir to keep its results"
                                                                   : "Leave it out"));
    }
    flags.own.set(*flag, flags.child.text(flag->name));
    flags.child.unset(flag->name);
  }
  return flags;
}

std::vector<std::string> check_child_flags(const FlagValues& flags) {
  for (const Flag* flag : flags_for_parents()) {
    if (flags.given(flag->name)) {
      throw UsageError(formatted("--{} is not for a single run here. {}", flag->name,
                                 flag->name == "json" ? "Each run's result goes below --output_dir."
                                                      : "Give it to the command itself, or leave it out."));
    }
  }
  try {
    return notes_of_a_dry_run(flags);
  } catch (const UsageError&) {
    if (flags.has("device")) {
      throw;
    }
  }
  // A dry run takes a GPU for granted, but the child may find none.
  FlagValues on_cpu = flags;
  on_cpu.set(*find_flag("device"), "cpu");
  return notes_of_a_dry_run(on_cpu);
}

void require_repeatable(const FlagValues& flags) {
  if (flags.has("train_dir") && !flags.boolean("eval") && !flags.boolean("forward_only")) {
    throw UsageError(
        "--train_dir would make each trial go on from the one before it. Leave it out, or give a suite's "
        "case one trial.");
  }
}

bool sets_run_length(const FlagValues& flags) {
  return std::ranges::any_of(kRunLengthFlags, [&](const char* name) { return flags.changed(name); });
}

FlagValues as_memory_probe(FlagValues flags) {
  std::ranges::for_each(kRunLengthFlags, [&](const char* name) { flags.unset(name); });
  flags.set(*find_flag("num_warmup_batches"), "1");
  flags.set(*find_flag("num_batches"), "1");
  return flags;
}

std::filesystem::path chosen_output_dir(const FlagValues& own) {
  if (own.given("output_dir") && !own.has("output_dir")) {  // most likely an unset shell variable
    throw UsageError("--output_dir= names no folder. Give one, or leave the flag out.");
  }
  return expand_home(own.text("output_dir"));
}

TrialsFolder::TrialsFolder(const FlagValues& own) : path_(chosen_output_dir(own)) {
  if (path_.empty()) {
    path_ = scratch_.emplace().path();
    return;
  }
  create_folder(path_, "output_dir");
  if (std::error_code ignored; !std::filesystem::is_empty(path_, ignored)) {
    throw UsageError(
        formatted("'{}' is not empty, and old results would mix with the new. Give another --output_dir.",
                  path_.string()));
  }
}

}  // namespace cnnbench
