#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::report {

// A line of valid UTF-8 that a shell splits into exactly these words. One that is not UTF-8 takes the form
// $'\351', which bash, zsh and ksh read.
std::string shell_command(std::span<const std::string> words);

std::string benchmark_command(std::vector<std::string> arguments);  // the same, after "cnnbench"

// Splits at white space, and reads quotes and backslashes as a shell does. Nothing is expanded but a leading
// "~/". Throws a UsageError for an open quote, and for pipes and the like, which would need a shell.
std::vector<std::string> split_command(std::string_view command);

}  // namespace cnnbench::report
