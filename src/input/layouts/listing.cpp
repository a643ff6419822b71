#include "input/layouts/listing.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace cnnbench {

namespace fs = std::filesystem;

std::vector<FolderEntry> list_folder(const fs::path& folder) {
  std::vector<FolderEntry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "@eaDir" && name != "lost+found") {
      std::error_code broken_link;  // counts as a file, and fails when it is read
      entries.push_back({.name = std::move(name), .is_folder = entry->is_directory(broken_link)});
    }
  }
  if (error) {
    throw RunError(
        formatted("cannot list '{}': {}. Check the path of --data_dir or the command, and its permissions.",
                  folder.string(), error.message()));
  }
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

std::span<const std::string_view> spellings_of(Split split) {
  static constexpr std::string_view kTraining[] = {"train", "training"};
  static constexpr std::string_view kValidation[] = {"validation", "val", "valid"};
  return split == Split::kTraining ? std::span<const std::string_view>(kTraining) : kValidation;
}

std::optional<fs::path> find_split_folder(const fs::path& data_dir, Split split) {
  for (const std::string_view name : spellings_of(split)) {
    if (is_folder(data_dir / name)) {
      return data_dir / name;
    }
  }
  return std::nullopt;
}

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

}  // namespace cnnbench
