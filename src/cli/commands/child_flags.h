#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "flags/configure.h"
#include "report/console.h"
#include "suite/child_run.h"
#include "suite/scratch_folder.h"

namespace cnnbench {

// The command line of a command that runs the benchmark in child processes. All here throw a UsageError.
struct ParentFlags {
  FlagValues own;
  FlagValues child;  // the benchmark's, to pass on
  std::vector<std::string> words;

  int64_t trials_or(int64_t usual) const { return own.has(kTrials) ? own[kTrials] : usual; }
  // With the benchmark's flags, the time limit and --keep_diverged.
  ChildRun child_run() const;
};

ParentFlags parse_parent_flags(std::string_view command, std::span<const std::string> arguments,
                               size_t most_words, const Console& console);

struct CheckedChild {
  std::vector<std::string> notes;  // that it will print
  std::string network;  // changes with all that a model file decides: layers, batch size and learning rate
};

// Refuses what a child would refuse on any machine, and what its parent must decide. Opens no device.
CheckedChild check_child_flags(const FlagValues& flags);

bool saves_checkpoints(const FlagValues& flags);
bool saves_work(const FlagValues& flags);  // as in ChildRun

// Refuses a training that would go on from the checkpoint of the trial before it.
void require_repeatable(const FlagValues& flags);

// Whether the flags say how long to run.
bool sets_run_length(const FlagValues& flags);

// Just enough steps to show that the batch fits.
FlagValues as_memory_probe(FlagValues flags);

// --output_dir, which must be new or empty, or else a temporary folder.
class TrialsFolder {
 public:
  // `may_retry`: it may hold the mark of a job whose ranks never joined, which has measured nothing.
  explicit TrialsFolder(const FlagValues& own, bool may_retry = false);

  const std::filesystem::path& path() const { return path_; }

 private:
  std::optional<ScratchFolder> scratch_;
  std::filesystem::path path_;
};

}  // namespace cnnbench
