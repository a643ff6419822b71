#include "base/kernel_files.h"

#include <algorithm>
#include <charconv>

#include "base/cpu_layout.h"
#include "base/files.h"
#include "base/text.h"

namespace cnnbench::inline base {

namespace fs = std::filesystem;

std::string kernel_text(const fs::path& file) {
  return std::string(trim(read_file_if_present(file).value_or("")));
}

std::optional<int64_t> leading_number(std::string_view text) {
  text = trim(text);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc() || number < 0) {
    return std::nullopt;
  }
  return number;
}

std::optional<int64_t> number_after(std::string_view text, std::string_view line_start) {
  for (const std::string& line : split(text, '\n')) {
    if (line.starts_with(line_start)) {
      return leading_number(std::string_view(line).substr(line_start.size()));
    }
  }
  return std::nullopt;
}

std::vector<int> number_list(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string& item : split(trim(text), ',')) {
    const char* end = item.data() + item.size();
    int first = -1;
    const char* rest = std::from_chars(item.data(), end, first).ptr;
    int last = first;
    if (rest != end && *rest == '-') {
      std::from_chars(rest + 1, end, last);
    }
    for (int number = first; number >= 0 && number <= std::min(last, AffinityMask::kMostCpus - 1); ++number) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

std::vector<int64_t> numbered_entries(const fs::path& folder, std::string_view prefix) {
  std::vector<int64_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (const std::optional<int64_t> number = number_after(entry->path().filename().string(), prefix)) {
      numbers.push_back(*number);
    }
  }
  return numbers;
}

std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  for (const std::string& line : split(kernel_text(root / "proc/self/cgroup"), '\n')) {
    const std::vector<std::string> fields = split(line, ':');  // id:controllers:path
    if (fields.size() < 3) {
      continue;
    }
    fs::path folder = root / "sys/fs/cgroup";
    if (!fields[1].empty()) {
      if (std::ranges::count(split(fields[1], ','), controller) == 0) {
        continue;
      }
      folder /= controller;
    }
    folders.push_back(folder);
    const fs::path group = join(std::span(fields).subspan(2), ":");
    for (const fs::path& level : group.relative_path()) {
      folders.push_back(folder /= level);
    }
  }
  return folders;
}

}  // namespace cnnbench::inline base
