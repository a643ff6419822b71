#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/run_records.h"
#include "results/stored/stored_result.h"

namespace cnnbench::results {

// A command line of the benchmark that a log shows, as typed at a prompt or as a script echoed it.
struct EchoedCommand {
  enum class Program : uint8_t { kOriginal, kOurs, kOther };  // the last: a wrapper that was given --model

  Program program = Program::kOriginal;
  std::vector<std::string> arguments;  // as a result file has them: "--x=v", "--x" or "--nox"
  Facts values;                        // by the flag's name. A boolean is "true" or "false".
  bool complete = true;                // false if flags may be hidden, as in a variable or a flag file
  bool repeats = false;                // it stands in a loop
  int64_t ranks = 0;                   // that mpirun or the like was asked for

  // Empty if the log does not show it.
  std::string value(const std::string& flag, const std::string& by_default = "") const;
};

// From words such as "--model", "resnet50" and "--use_fp16=True". A repeated flag has its last value.
EchoedCommand command_from_words(const std::vector<std::string>& words, EchoedCommand::Program program);

// Commands that stood one after another, with no output between them. Any of them may have started the run
// that follows.
using EchoedCommands = std::vector<std::shared_ptr<const EchoedCommand>>;
inline constexpr size_t kMostCommandsInARow = 64;

// Finds commands among the lines of one writer, and joins those that go on over several lines.
class CommandFinder {
 public:
  // `prefix_fields`: how many words and numbers may stand before the writer's own text.
  void add_line(std::string_view line, size_t prefix_fields);
  // The program itself has printed something.
  void add_output();

  // What was found since the last call, if anything.
  std::shared_ptr<const EchoedCommands> take();

 private:
  bool extend(std::string_view line, size_t prefix_fields);
  void append(std::string_view text);
  void end_command();

  std::string text_;
  bool continued_ = false;  // text_ ended with a backslash
  bool has_flags_ = false;  // text_ has reached the benchmark's own words
  EchoedCommands found_;
  bool output_since_found_ = false;
};

// What was printed of one run by one process, or by several whose lines nothing tells apart.
struct LoggedRun {
  Facts header;         // by title
  int64_t devices = 0;  // that the header lists
  std::shared_ptr<const EchoedCommands> commands;
  std::string host;
  std::string gpu;
  double unix_seconds = kNoFigure;
  JobShare share;  // its tasks, and its place in the log

  int64_t headers = 0;                       // how many processes printed one
  int64_t servers = 0;                       // how many of those print no speed
  int64_t first_steps = 0;                   // how many printed the first step line
  std::vector<std::array<double, 4>> steps;  // the numbers of each step line
  std::vector<double> totals;
  bool saw_non_finite_loss = false;
  bool training_ended = false;
  bool mixed = false;  // some of its lines may be those of a different run
  double top_1 = kNoFigure;
  double top_5 = kNoFigure;
  std::vector<measure::Warning> warnings;

  void set_header(std::string_view title, std::string_view value);
  // Those that should print a total.
  int64_t processes() const;
  // In its job, or 0 if there may be several and nothing says how many.
  int64_t workers() const;
};

// One record for each job or lone process. It has a fault if its log is cut off. Whether it diverged is left
// to find_fault().
RunRecords interpret_logged_run(const LoggedRun& run);

// What the processes in a log of tf_cnn_benchmarks or cnnbench say of their runs, in order, or nothing if it
// is no such log. If it is one but cannot be read, throws a RunError that gives the reason and the remedy,
// and leaves it to the caller to name the file.
RunRecords read_console_log(std::string_view text);

}  // namespace cnnbench::results
