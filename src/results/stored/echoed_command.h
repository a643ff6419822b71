#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench {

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

// Finds commands among the lines of one speaker, and joins those that go on over several lines.
class CommandFinder {
 public:
  // `prefix_fields`: how many words and numbers may stand before the speaker's own text.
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

}  // namespace cnnbench
