#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace cnnbench {

// Far beyond real use. It stops a data set given by mistake.
inline constexpr size_t kLargestTypedFileBytes = 1 << 20;

// The lines of a small file that somebody typed, in UTF-8. It may be UTF-8, or UTF-16 with a byte-order mark,
// and have any line ends. Throws a UsageError that gives the reason, and leaves it to the caller to name the
// file.
std::vector<std::string> read_typed_lines(const std::filesystem::path& file,
                                          size_t most_bytes = kLargestTypedFileBytes);

// The shell leaves the tilde of --flag=~/x alone, and no shell sees the lines of a file.
std::filesystem::path expand_home(const std::string& file);

}  // namespace cnnbench
