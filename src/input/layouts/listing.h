#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "input/pipeline_options.h"

namespace cnnbench {

struct FolderEntry {
  std::string name;
  bool is_folder = false;  // or a link to one
};

// Sorted by the bytes of their names, and without the hidden ones that systems and programs leave behind.
// Throws a RunError if the folder cannot be listed.
std::vector<FolderEntry> list_folder(const std::filesystem::path& folder);

// What people call the split, the usual name first.
std::span<const std::string_view> spellings_of(Split split);

// The subfolder that has one of those names.
std::optional<std::filesystem::path> find_split_folder(const std::filesystem::path& data_dir, Split split);

bool is_folder(const std::filesystem::path& path);

}  // namespace cnnbench
