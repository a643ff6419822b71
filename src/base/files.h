#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::inline base {

// The absolute path of the file that writing `path` would write, which need not exist yet. Empty if the links
// form a loop.
std::filesystem::path follow_links(const std::filesystem::path& path);

// Whether both lead to one ordinary file or folder, existing or not, through any links and spellings. An
// empty path, a device and a pipe are the same as nothing.
bool same_file(const std::filesystem::path& first, const std::filesystem::path& second);

// Standard output or error, if `path` is the file that it goes to, as /dev/stdout is in a redirected run.
// Replacing that file would lose the console's lines.
std::optional<int> console_stream_behind(const std::filesystem::path& path);

// Whether write_file() would discard anything there.
bool would_replace_contents(const std::filesystem::path& path);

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

// A file that grows while others read it. Nothing is buffered. Every failure is a RunError that names the
// path.
class LogFile {
 public:
  explicit LogFile(std::filesystem::path path);  // keeps what the file holds
  ~LogFile();
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;

  // If the disk fills up, the part that was written is taken back, so the file ends with a whole entry.
  void append(std::string_view entry);

 private:
  std::filesystem::path path_;
  int descriptor_;
};

// An exclusive lock on a folder, or on a file that it creates if need be. It never waits, and the kernel
// releases it however the process ends. Some network file systems have no locks: there it is neither held nor
// busy, and most callers go on.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  bool held() const { return held_; }
  bool busy() const { return busy_; }             // somebody else holds it
  int open_error() const { return open_error_; }  // an errno value, or 0
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
  int open_error_ = 0;
  bool held_ = false;
  bool busy_ = false;
};

// Far above any file that people type, but low enough to stop a data set that was given by mistake.
inline constexpr size_t kLargestTypedFileBytes = 1 << 20;

// The lines of a small file that somebody typed, in UTF-8. It may be UTF-8, or UTF-16 with a byte-order mark,
// and have any line ends. Throws a UsageError that gives the reason, and leaves it to the caller to name the
// file.
std::vector<std::string> read_typed_lines(const std::filesystem::path& file,
                                          size_t most_bytes = kLargestTypedFileBytes);

// The shell leaves the tilde of --flag=~/x alone, and no shell sees the lines of a file.
std::filesystem::path expand_home(const std::string& file);

}  // namespace cnnbench::inline base
