#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Readers of /proc and /sys, where any file may be missing.

namespace cnnbench::inline base {

// Trimmed, and empty if the file cannot be read.
std::string kernel_text(const std::filesystem::path& file);

// Empty for anything but a number from 0 up, which covers both of the kernel's spellings of "no limit":
// "max" and "-1".
std::optional<int64_t> leading_number(std::string_view text);

// On the first line that starts so.
std::optional<int64_t> number_after(std::string_view text, std::string_view line_start);

// Of CPUs or NUMA nodes, as in "0-3,8".
std::vector<int> number_list(std::string_view text);

// With the prefix "cpu", the 3 of "cpu3". In no order.
std::vector<int64_t> numbered_entries(const std::filesystem::path& folder, std::string_view prefix);

// The folders of this process's cgroup and all its ancestors, in both versions of the hierarchy. In a
// container only the mount point itself may exist, so callers pass over files that are missing.
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& root,
                                                  const std::string& controller);

}  // namespace cnnbench::inline base
