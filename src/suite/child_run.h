#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/child_process.h"
#include "report/secrets.h"
#include "results/stored/stored_result.h"

namespace cnnbench::suite {

// One run of the benchmark in a fresh process.
struct ChildRun {
  std::vector<std::string> arguments;  // --json is added
  std::vector<std::string> launcher;   // goes before the program, as in {"mpirun", "-np", "2"}
  // Empty: this program. Another one may leave a log like tf_cnn_benchmarks' instead of a result file.
  std::vector<std::string> program;
  ChildOptions process;        // its CPUs and environment; its output goes to the log
  double time_limit = 0;       // in seconds; 0: none
  bool keep_diverged = false;  // as in ReadOptions
  bool saves_work = false;     // it saves weights or a checkpoint when stopped, and is given time for that
  // Exists, and gets kResultFileName and kLogFileName. Empty: a temporary one.
  std::filesystem::path folder;
  std::function<void(double seconds)> while_waiting;  // called a few times a second, if set
};

inline constexpr std::string_view kResultFileName = "result.json";
inline constexpr std::string_view kLogFileName = "output.log";

enum class RunEnd : uint8_t {
  kFinished,
  kRefused,  // exit status 2: its command line does not suit this machine or version
  kFailed,
  kCrashed,
  kOutOfMemory,
  kTimedOut,
  kInterrupted  // we were asked to stop: see Interruption, which the caller keeps alive
};

struct ChildOutcome {
  RunEnd end = RunEnd::kFinished;
  std::string reason;            // why there is no result, in whole sentences
  results::StoredResult result;  // only if finished. It may still not be usable(), as after a loss of NaN.
  std::string result_json;       // its result file, which a failed run may leave too; else empty
  std::string log_tail;          // the end of what it printed, on both streams
  double start_unix_seconds = 0;
  double wall_seconds = 0;

  bool finished() const { return end == RunEnd::kFinished; }
};

// "[NAME=VALUE ...] [PROGRAM ...] [FLAGS]". Without a program, or with "cnnbench", it is this one.
ChildRun parse_child_command(std::string_view command);

// Of all its words: "env" and its variables, the launcher, the program or "cnnbench", and last the arguments.
report::CommandSecrets secrets_of(const ChildRun& run);

// Whatever befalls the child is an outcome. Neither that nor the log holds a secret of the command.
// Throws a RunError only if the folder cannot be written.
ChildOutcome run_child(const ChildRun& run);

struct LargestBatch {
  int64_t size = 0;      // 0 if none fits, or if something other than memory ended the search
  ChildOutcome outcome;  // of the run at that size, or else of the last one
};

// The largest size up to `limit` at which `attempt` finishes. Every answer has really run, but a refusal that
// names the largest batch that fits saves the runs above and below it.
LargestBatch find_largest_batch(int64_t limit, const std::function<ChildOutcome(int64_t size)>& attempt);

ChildRun with_batch_size(ChildRun run, int64_t size);

}  // namespace cnnbench::suite
