#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "cli/flag_parser.h"

namespace cnnbench {

// In the order of the help.
std::span<const Command> commands();

const Command* find_command(std::string_view name);  // null if there is none
std::vector<std::string> command_names();

// The rows of the flag table that a command takes.
std::vector<const Flag*> flags_of(const Command& command);

// Prints the command's help instead if the arguments ask for that.
ExitStatus run_command(const Command& command, std::span<const std::string> arguments,
                       const Console& console);

// For commands that take flags from the flag table. Throws a UsageError for any other flag, and for more than
// `most_words` words.
ParsedFlags parse_command_flags(std::string_view name, std::span<const std::string> arguments,
                                size_t most_words);

// The index in Command::subjects() of the only word. Throws a UsageError if there is none, or it is not
// listed.
size_t chosen_subject(std::string_view name, const ParsedFlags& parsed);

}  // namespace cnnbench
