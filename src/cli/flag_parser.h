#pragma once

#include <set>
#include <span>
#include <string>

#include "flags/flag.h"

namespace cnnbench::cli {

// Reads absl's syntax, which docs/flags.md describes. `arguments` lacks the program's name. Throws a
// FlagSyntaxError, or another UsageError for paths that the rules below refuse.
flags::ParsedFlags parse_flags(std::span<const std::string> arguments, size_t most_words = 0);

// The rules for every path on a command line (path_flags.cpp). The parser applies them to each flag that has
// a PathUse.

// The path that somebody meant by `text`, with its ~ expanded. Throws a FlagSyntaxError that starts with
// `subject` if it is empty, or holds what only a shell could have read.
std::string typed_path(const std::string& text, const std::string& subject);

// Throws a UsageError for a URL among the paths that the run would use, which a dry run does not.
void refuse_urls(const flags::FlagValues& flags);

// Throws a UsageError if an output would replace an input, or another output. `other_inputs` are the files
// and folders that are read though no flag names them. Writes nothing.
void refuse_overwrites(const flags::FlagValues& flags, std::span<const std::string> other_inputs);

// The same between runs that follow each other. One may save the weights or the batch that another loads.
void refuse_overwrites_among(std::span<const flags::FlagValues> runs,
                             const std::set<std::string>& other_inputs);

}  // namespace cnnbench::cli
