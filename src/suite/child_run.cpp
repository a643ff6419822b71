#include "suite/child_run.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>
#include <ranges>
#include <string_view>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/kernel_files.h"
#include "base/signals.h"
#include "base/text.h"
#include "report/shell_command.h"
#include "results/stored/reader.h"
#include "run/interruption.h"
#include "suite/scratch_folder.h"

namespace cnnbench::suite {
namespace {

namespace fs = std::filesystem;

constexpr double kWatchSeconds = 0.25;

// If there are secrets that the child might print, it writes to a file without a name, and finish() makes the
// log from that.
class ChildLog {
 public:
  ChildLog(fs::path path, const report::CommandSecrets& secrets)
      : path_(std::move(path)),
        secrets_(secrets),
        descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) {
      throw RunError(
          formatted("cannot write '{}': {}. Choose another folder.", path_.string(), describe_errno(errno)));
    }
    if (!secrets_.empty()) {
      unscrubbed_.open(path_, std::ios::binary);
      unlink(path_.c_str());
    }
  }
  ~ChildLog() { close(descriptor_); }
  ChildLog(const ChildLog&) = delete;
  ChildLog& operator=(const ChildLog&) = delete;

  int descriptor() const { return descriptor_; }

  // Returns the end of the log.
  std::string finish() {
    if (unscrubbed_.is_open()) {
      write_scrubbed();
    }
    std::string tail(16384, '\0');
    std::ifstream log(path_, std::ios::binary | std::ios::ate);
    log.seekg(std::max<std::streamoff>(std::streamoff(log.tellg()) - std::ssize(tail), 0));
    tail.resize(log.read(tail.data(), std::ssize(tail)).gcount());
    return tail;
  }

 private:
  void write_scrubbed() {
    AtomicFile log(path_);
    for (std::string line; unscrubbed_;) {
      std::string block(1 << 16, '\0');
      block.resize(unscrubbed_.read(block.data(), std::ssize(block)).gcount());
      if (std::getline(unscrubbed_, line)) {  // so that no secret is cut in two
        block += line + (unscrubbed_.eof() ? "" : "\n");
      }
      block = secrets_.scrubbed(std::move(block));
      log.write(std::as_bytes(std::span(block)));
    }
    log.commit();
  }

  fs::path path_;
  const report::CommandSecrets& secrets_;
  int descriptor_;
  std::ifstream unscrubbed_;
};

// The kernel's count of the processes that it has killed for their memory, as text.
std::string kills_for_memory() {
  const std::string text = read_file_if_present("/proc/vmstat").value_or("");
  const size_t start = text.find("\noom_kill ");
  return start == std::string::npos ? "" : text.substr(start, text.find('\n', start + 1) - start);
}

bool is_bare(const ChildRun& run) { return run.launcher.empty() && run.program.empty(); }

std::vector<std::string> command_of(const ChildRun& run, const fs::path& result_file) {
  std::vector<std::string> words = run.launcher;
  if (run.program.empty()) {
    words.push_back(own_program());
  }
  words.insert(words.end(), run.program.begin(), run.program.end());
  words.insert(words.end(), run.arguments.begin(), run.arguments.end());
  words.push_back("--json=" + result_file.string());
  if (!run.program.empty()) {
    words.emplace_back("--undefok=json");  // tf_cnn_benchmarks lacks that flag
  }
  return words;
}

// Returns nothing if the child had to be stopped, and then says why in `outcome`.
std::optional<ChildEnd> watch_child(ChildProcess& child, const ChildRun& run, ChildOutcome& outcome) {
  for (const Stopwatch clock;;) {
    const std::optional<ChildEnd> end = child.wait_for(kWatchSeconds);
    const double now = outcome.wall_seconds = clock.seconds();
    // A scheduler signals all of a job's processes, so this comes before blaming the child.
    if (run::Interruption::requested() && !(end && end->succeeded())) {
      outcome.end = RunEnd::kInterrupted;
      outcome.reason = formatted("{} interrupted it.", run::Interruption::signal_name());
      return std::nullopt;
    }
    if (end) {
      return end;
    }
    if (run.time_limit > 0 && now >= run.time_limit) {
      outcome.end = RunEnd::kTimedOut;
      outcome.reason = formatted("It was stopped at the time limit of {} s. Raise that, or run fewer steps.",
                                 run.time_limit);
      return std::nullopt;
    }
    if (run.while_waiting) {
      run.while_waiting(now);
    }
  }
}

// A process that has ended stays in its group until it is reaped, which in a container may be never.
bool has_running_member(pid_t group) {
  return kill(-group, 0) == 0 && std::ranges::any_of(numbered_entries("/proc", ""), [&](int64_t pid) {
           return getpgid(static_cast<pid_t>(pid)) == group &&
                  kernel_text(formatted("/proc/{}/stat", pid)).find(") Z ") == std::string::npos;
         });
}

// Waits for the child's whole group, since a script may end at once while the benchmark below it still saves.
void ask_to_stop(ChildProcess& child, int signal, double seconds) {
  const auto is_running = [&] { return !child.wait_for(0) || has_running_member(child.pid()); };
  if (is_running()) {
    kill(-child.pid(), signal);
    for (const Stopwatch clock; is_running() && clock.seconds() < seconds;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
}

void stop_child(ChildProcess& child, const ChildRun& run, RunEnd why) {
  constexpr double kSavingSeconds = 300;
  constexpr double kGraceSeconds = 5;
  // The very signal that we got: mpirun and srun pass SIGUSR1 on, but kill their ranks after a SIGTERM.
  const int signal = why == RunEnd::kInterrupted ? requested_stop() : SIGTERM;
  if (run.saves_work || !is_bare(run)) {
    ask_to_stop(child, signal, run.saves_work ? kSavingSeconds : kGraceSeconds);
    if (signal != SIGTERM) {
      ask_to_stop(child, SIGTERM, kGraceSeconds);
    }
  }
}

std::optional<ChildEnd> run_to_end(const ChildRun& run, const fs::path& result_file, int log,
                                   ChildOutcome& outcome) {
  ChildOptions options = run.process;
  options.output = options.errors = log;
  // An orphan would slow down whatever is timed next. A launcher must live to pass the signal on.
  options.orphan_signal = is_bare(run) && !run.saves_work ? SIGKILL : SIGTERM;
  std::optional<ChildProcess> child;
  try {
    child.emplace(command_of(run, result_file), options);
  } catch (const RunError& error) {
    outcome.end = RunEnd::kRefused;
    outcome.reason = error.what();
    return std::nullopt;
  }
  // When memory runs out, the kernel is to pick the child, and neither us nor a bystander.
  std::ofstream(formatted("/proc/{}/oom_score_adj", child->pid())) << 1000;
  const std::optional<ChildEnd> end = watch_child(*child, run, outcome);
  if (!end) {
    stop_child(*child, run, outcome.end);
  }
  if (!is_bare(run)) {
    kill(-child->pid(), SIGKILL);  // what a script left running
  }
  return end;
}

// The last error that it printed, or else its last warning, or else its last line.
std::string last_message(const std::string& log) {
  constexpr size_t kLongest = 600;
  const std::vector<std::string> lines = split(log, '\n');
  for (const std::string_view start : {"error: ", "FATAL Flags parsing error: ", "warning: ", ""}) {
    for (const std::string_view line : lines | std::views::reverse) {
      if (line.starts_with(start) && !trim(line).empty()) {
        return std::string(trim(line.substr(start.size(), kLongest)));
      }
    }
  }
  return "";
}

bool tells_of_memory(std::string_view words) {
  constexpr std::string_view kSigns[] = {"out of memory",     "largest that fits",
                                         "a batch of 1 fits", "Cannot allocate memory",
                                         "bad_alloc",         "OOM when allocating"};
  return std::ranges::any_of(
      kSigns, [&](std::string_view sign) { return words.find(sign) != std::string_view::npos; });
}

void explain_failure(const ChildEnd& end, bool memory_ran_out, ChildOutcome& outcome) {
  const std::string words = last_message(outcome.log_tail);
  const int signal = end.exit_status > 128 && end.exit_status < 128 + NSIG
                         ? end.exit_status - 128
                         : end.signal;  // a shell's or a launcher's report
  if (signal == SIGKILL && memory_ran_out) {
    outcome.end = RunEnd::kOutOfMemory;
    outcome.reason = "The kernel killed it for lack of memory. Free some, or give a smaller --batch_size.";
  } else if (tells_of_memory(words)) {
    outcome.end = RunEnd::kOutOfMemory;
    outcome.reason = words;
  } else if (signal != 0) {
    outcome.end = RunEnd::kCrashed;
    outcome.reason = formatted("Signal {} ({}) ended it.", signal, strsignal(signal));
  } else {
    outcome.end = end.exit_status == 2 ? RunEnd::kRefused : RunEnd::kFailed;
    outcome.reason =
        words.empty() ? formatted("It exited with status {}, and printed nothing.", end.exit_status) : words;
  }
}

void read_outcome(const ChildRun& run, const fs::path& folder, ChildOutcome& outcome) {
  const bool from_log = outcome.result_json.empty() && !run.program.empty();
  try {
    outcome.result =
        results::read_result(folder / (from_log ? kLogFileName : kResultFileName), run.keep_diverged);
  } catch (const RunError& error) {
    outcome.end = RunEnd::kFailed;
    outcome.reason = outcome.result_json.empty()
                         ? "It exited with status 0, but left neither a result nor a total."
                         : error.what();
    outcome.result_json.clear();
  }
}

bool sets_variable(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && equals > 0 &&
         std::ranges::all_of(word.substr(0, equals),
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

// The batch size in the refusal of require_memory(), or 0 if it names none.
int64_t size_named_in(const std::string& refusal) {
  constexpr std::string_view kLead = "that fits is --batch_size=";
  const size_t place = refusal.find(kLead);
  return place == std::string::npos ? 0 : std::strtoll(refusal.c_str() + place + kLead.size(), nullptr, 10);
}

}  // namespace

report::CommandSecrets secrets_of(const ChildRun& run) {
  std::vector<std::string> words;
  if (!run.process.environment.empty()) {
    words.emplace_back("env");
  }
  for (const auto& [name, value] : run.process.environment) {
    words.push_back(name + "=" + value);
  }
  words.insert(words.end(), run.launcher.begin(), run.launcher.end());
  words.insert(words.end(), run.program.begin(), run.program.end());
  if (run.program.empty()) {
    words.emplace_back("cnnbench");
  }
  words.insert(words.end(), run.arguments.begin(), run.arguments.end());
  report::CommandSecrets secrets(words);
  if (!is_bare(run)) {
    secrets.add_environment();
  }
  return secrets;
}

ChildOutcome run_child(const ChildRun& run) {
  std::optional<ScratchFolder> scratch;
  const fs::path folder = run.folder.empty() ? scratch.emplace().path() : fs::absolute(run.folder);
  std::error_code ignored;
  fs::remove(folder / kResultFileName, ignored);
  const report::CommandSecrets secrets = secrets_of(run);
  ChildLog log(folder / kLogFileName, secrets);
  const std::string kills_before = kills_for_memory();

  ChildOutcome outcome;
  outcome.start_unix_seconds = unix_seconds();
  const std::optional<ChildEnd> end = run_to_end(run, folder / kResultFileName, log.descriptor(), outcome);
  outcome.reason = secrets.scrubbed(outcome.reason);
  outcome.log_tail = log.finish();
  outcome.result_json = read_file_if_present(folder / kResultFileName).value_or("");
  if (end && end->succeeded()) {
    read_outcome(run, folder, outcome);
  } else if (end) {
    explain_failure(*end, kills_for_memory() != kills_before, outcome);
  }
  return outcome;
}

ChildRun parse_child_command(std::string_view command) {
  const std::vector<std::string> words = report::split_command(command);
  ChildRun run;
  auto word = words.begin();
  for (; word != words.end() && sets_variable(*word); ++word) {
    const size_t equals = word->find('=');
    run.process.environment.emplace_back(word->substr(0, equals), word->substr(equals + 1));
  }
  const bool names_us = word != words.end() && *word == "cnnbench";
  const bool is_ours = names_us || word == words.end() || word->starts_with('-');
  (is_ours ? run.arguments : run.program).assign(word + (names_us ? 1 : 0), words.end());
  return run;
}

LargestBatch find_largest_batch(int64_t limit, const std::function<ChildOutcome(int64_t size)>& attempt) {
  // Free memory changes from run to run. If it keeps shrinking, halving takes over.
  int hints_to_follow = 5;
  LargestBatch best;
  for (int64_t size = limit, too_large = limit + 1; too_large - best.size > 1;) {
    ChildOutcome outcome = attempt(size);
    int64_t hint = 0;
    if (outcome.finished()) {
      best = {.size = size, .outcome = std::move(outcome)};
    } else if (outcome.end == RunEnd::kOutOfMemory) {
      hint = size_named_in(outcome.reason);
      too_large = hint > best.size && hint < size ? hint + 1 : size;
      if (best.size == 0) {
        best.outcome = std::move(outcome);
      }
    } else {
      return {.outcome = std::move(outcome)};
    }
    size = hint + 1 == too_large && hints_to_follow-- > 0 ? hint : (best.size + too_large) / 2;
  }
  return best;
}

ChildRun with_batch_size(ChildRun run, int64_t size) {
  run.arguments.push_back("--batch_size=" + std::to_string(size));
  return run;
}

}  // namespace cnnbench::suite
