#include "input/layouts/listing.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "input/decode.h"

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

std::vector<std::string> subfolders_of(const fs::path& folder) {
  std::vector<std::string> names;
  for (FolderEntry& entry : list_folder(folder)) {
    if (entry.is_folder) {
      names.push_back(std::move(entry.name));
    }
  }
  return names;
}

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

bool is_image(const fs::path& file) {
  constexpr std::array kImages = {".jpeg", ".jpg", ".png",  ".bmp",  ".gif", ".webp",
                                  ".tiff", ".tif", ".heic", ".avif", ".ppm", ".pgm"};
  constexpr std::array kTexts = {".xml", ".txt", ".json", ".csv"};  // annotations come by the million
  const std::string suffix = lower_case(file.extension().string());
  if (std::ranges::count(kImages, suffix) > 0) {
    return true;
  }
  if (std::error_code broken_link;
      std::ranges::count(kTexts, suffix) > 0 || !fs::is_regular_file(file, broken_link)) {
    return false;
  }
  const InputFile other(file);
  return has_image_signature(other.read_string(0, std::min(other.size(), kSignatureBytes)));
}

std::optional<fs::path> find_file_below(const fs::path& folder,
                                        const std::function<bool(const fs::path&)>& is_wanted) {
  constexpr int64_t kMostEntries = 20'000;
  std::vector<std::pair<fs::path, int>> pending = {{folder, 0}};
  for (int64_t seen = 0; !pending.empty() && seen < kMostEntries;) {
    const auto [parent, depth] = std::move(pending.back());
    pending.pop_back();
    try {
      const auto first_child = std::ssize(pending);
      for (const FolderEntry& entry : list_folder(parent)) {
        if (entry.is_folder && depth < kMaxFolderDepth) {
          pending.emplace_back(parent / entry.name, depth + 1);
        } else if (!entry.is_folder && ++seen < kMostEntries && is_wanted(parent / entry.name)) {
          return parent / entry.name;
        }
      }
      std::reverse(pending.begin() + first_child, pending.end());
    } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): reported by whoever needs that folder
    }
    ++seen;
  }
  return std::nullopt;
}

std::optional<int64_t> whole_number(std::string_view name) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  const bool whole = error == std::errc() && end == name.data() + name.size() && !name.starts_with('-');
  return whole ? std::optional(number) : std::nullopt;
}

std::string some_of(std::span<const std::string> names) {
  constexpr size_t kShown = 3;
  return join(names.first(std::min(names.size(), kShown)), ", ") +
         (names.size() > kShown ? formatted(" and {} more", names.size() - kShown) : "");
}

}  // namespace cnnbench
