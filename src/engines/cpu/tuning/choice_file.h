#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace cnnbench::cpu {

// The name of the fastest algorithm, by a description of the layer. A file has a line for each, with a tab
// between.
using Choices = std::map<std::string, std::string>;

// The file only saves time, so one that is missing or damaged gives fewer choices, and never an error.
Choices read_choices(const std::filesystem::path& file);

// Adds to what the file holds by now, taking turns with other processes on any host. Throws a RunError.
void add_choices(const std::filesystem::path& file, const Choices& choices);

}  // namespace cnnbench::cpu
