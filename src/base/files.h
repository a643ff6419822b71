#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cnnbench {

// Writes beside `path` and renames on commit(), so that a crash or a full disk leaves the old file
// whole. A symbolic link is followed; a device, a pipe or the console's own file is written directly.
// Every failure is a RunError that names the path.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();  // discards what was not committed
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  void open_temporary();

  std::filesystem::path path_;
  std::filesystem::path target_;     // path_ with its links resolved
  std::filesystem::path temporary_;  // empty when writing directly, and after commit()
  int descriptor_ = -1;
  bool nameless_ = false;  // temporary_ comes to exist only in commit()
};

void write_file(const std::filesystem::path& path, std::string_view contents);

// Throws what writing `path` would throw, but changes nothing: a long run should not fail at its end.
void require_writable(const std::filesystem::path& path);

// With the folders above it, unless it exists. Throws a RunError that names `flag`, which chose it.
void create_folder(const std::filesystem::path& folder, std::string_view flag);

// For the kernel's small files in /proc and /sys, any of which may be missing.
std::optional<std::string> read_file_if_present(const std::filesystem::path& path);

}  // namespace cnnbench
