#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flag_parser.h"
#include "report/console.h"

namespace cnnbench::cli {

enum class ExitStatus : uint8_t { kSuccess = 0, kFailedRun = 1, kWrongCommandLine = 2, kCannotTell = 3 };

// Something other than the benchmark, chosen by the first word of the command line.
struct Command {
  std::string_view name;
  std::string_view usage;    // what follows the name, as in "FOLDER [--shards=N]"
  std::string_view summary;  // for the help
  // Takes the words after the name. Throws a UsageError or a RunError.
  ExitStatus (*run)(std::span<const std::string> arguments, const report::Console& console) = nullptr;
  std::vector<const flags::Flag*> flags;             // that it takes
  std::vector<std::string> (*subjects)() = nullptr;  // what its one word may be
};

// In the order of the help.
std::span<const Command> commands();

const Command* find_command(std::string_view name);  // null if there is none
std::vector<std::string> command_names();

// Prints the command's help instead if the arguments ask for that.
ExitStatus run_command(const Command& command, std::span<const std::string> arguments,
                       const report::Console& console);

// For commands that take flags from the flag table. Throws a UsageError for any other flag, and for more than
// `most_words` words.
flags::ParsedFlags parse_command_flags(std::string_view name, std::span<const std::string> arguments,
                                       size_t most_words);

// The index in Command::subjects() of the only word. Throws a UsageError if there is none, or it is not
// listed.
size_t chosen_subject(std::string_view name, const flags::ParsedFlags& parsed);

}  // namespace cnnbench::cli
