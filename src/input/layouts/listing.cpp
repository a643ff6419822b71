#include "input/layouts/listing.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "input/decode.h"

namespace cnnbench {

namespace fs = std::filesystem;

namespace {

// In the disk's order, until `visit` returns false. A layout is told from many looks at folders of up to
// 100,000 images, for which std::filesystem's iterator is several times too slow.
void visit_entries(const fs::path& folder,
                   const std::function<bool(std::string_view, bool is_folder)>& visit) {
  const auto close = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(opendir(folder.c_str()), close);
  while (stream) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) {
      break;
    }
    const std::string_view name = entry->d_name;
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found") {
      continue;
    }
    // A broken link counts as a file, and fails when it is read.
    const bool must_ask = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    if (!visit(name, must_ask ? is_folder(folder / name) : entry->d_type == DT_DIR)) {
      return;
    }
  }
  if (const int code = errno; code != 0) {
    throw RunError(
        formatted("cannot list '{}': {}. Check the path of --data_dir or the command, and its permissions.",
                  folder.string(), describe_errno(code)));
  }
}

}  // namespace

std::vector<FolderEntry> list_folder(const fs::path& folder,
                                     const std::function<bool(std::string_view)>& is_wanted) {
  std::vector<FolderEntry> entries;
  visit_entries(folder, [&](std::string_view name, bool subfolder) {
    if (!is_wanted || is_wanted(name)) {
      entries.push_back({.name = std::string(name), .is_folder = subfolder});
    }
    return true;
  });
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

std::vector<std::string> subfolders_of(const fs::path& folder) {
  std::vector<std::string> names;
  visit_entries(folder, [&](std::string_view name, bool subfolder) {
    if (subfolder) {
      names.emplace_back(name);
    }
    return true;
  });
  std::ranges::sort(names);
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
    const fs::path parent = std::move(pending.back().first);
    const int depth = pending.back().second;
    pending.pop_back();
    std::optional<fs::path> found;
    const auto first_child = std::ssize(pending);
    try {
      visit_entries(parent, [&](std::string_view name, bool subfolder) {
        if (subfolder && depth < kMaxFolderDepth) {
          pending.emplace_back(parent / name, depth + 1);
        } else if (!subfolder && is_wanted(parent / name)) {
          found = parent / name;
        }
        seen += subfolder ? 0 : 1;
        return !found && seen < kMostEntries;
      });
    } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): reported by whoever needs that folder
    }
    if (found) {
      return found;
    }
    std::sort(pending.begin() + first_child, pending.end(), std::greater());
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
