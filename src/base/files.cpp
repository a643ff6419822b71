#include "base/files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::inline base {

namespace fs = std::filesystem;

// fs::weakly_canonical() does not follow a link whose target is missing.
fs::path follow_links(const fs::path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; fs::is_symlink(target, error); ++links) {
    if (links == kMostLinks) {
      return {};
    }
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return target;
}

bool same_file(const fs::path& first, const fs::path& second) {
  std::error_code error;
  if (first.empty() || second.empty() || fs::is_other(first, error)) {
    return false;
  }
  if (fs::equivalent(first, second, error)) {
    return true;
  }
  // The appended name makes "run" and "run/" alike.
  const auto resolved = [&](const fs::path& path) {
    const fs::path target = fs::weakly_canonical(follow_links(path), error);
    return target.empty() ? target : target / "x";
  };
  return !resolved(first).empty() && resolved(first) == resolved(second);
}

std::optional<int> console_stream_behind(const fs::path& path) {
  struct stat file{};
  struct stat stream{};
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (stat(path.c_str(), &file) == 0 && fstat(descriptor, &stream) == 0 && file.st_dev == stream.st_dev &&
        file.st_ino == stream.st_ino) {
      return descriptor;
    }
  }
  return std::nullopt;
}

bool would_replace_contents(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && fs::file_size(path, error) > 0 && !console_stream_behind(path);
}

namespace {

[[noreturn]] void fail(const fs::path& path, int code) {
  const char* remedy = "Choose another path.";
  if (code == ENOENT) {
    remedy = "Create its folder, or choose another path.";
  } else if (code == ENXIO) {
    remedy = "If it is a pipe, start its reader first.";
  } else if (code == ENOSPC || code == EDQUOT) {
    remedy = "Free some space, or choose another path.";
  }
  throw RunError(formatted("cannot write '{}': {}. {}", path.string(), describe_errno(code), remedy));
}

bool is_device_or_pipe(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

fs::path path_of_descriptor(int descriptor) { return formatted("/proc/self/fd/{}", descriptor); }

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (fs::is_directory(path_, error) || !path_.has_filename()) {
    fail(path_, EISDIR);
  }
  if (const std::optional<int> stream = console_stream_behind(path_)) {
    descriptor_ = fcntl(*stream, F_DUPFD_CLOEXEC, 0);
  } else if (is_device_or_pipe(path_)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);  // or a pipe without a reader hangs
    if (descriptor_ >= 0) {
      fcntl(descriptor_, F_SETFL, 0);
    }
  } else {
    open_temporary();
  }
  if (descriptor_ < 0) {
    fail(path_, errno);
  }
}

void AtomicFile::open_temporary() {
  target_ = follow_links(path_);
  if (target_.empty()) {
    fail(path_, ELOOP);
  }
  // Random, not the process number: hosts and containers that share a folder repeat those.
  temporary_ = target_.parent_path() / formatted(".cnnbench-{:08x}.tmp", std::random_device()());
  // Where the file system allows, the file has no name until it is whole, so that a kill leaves nothing
  // behind.
  if (access("/proc/self/fd", F_OK) == 0) {
    descriptor_ = open(target_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    nameless_ = descriptor_ >= 0;
  }
  if (!nameless_) {
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (struct stat old{}; descriptor_ >= 0 && stat(target_.c_str(), &old) == 0) {
    fchmod(descriptor_, old.st_mode & ACCESSPERMS);
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  if (!temporary_.empty()) {
    unlink(temporary_.c_str());
  }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      fail(path_, errno);
    }
  }
}

void AtomicFile::commit() {
  const auto check = [&](int status) {
    if (status != 0) {
      fail(path_, errno);
    }
  };
  const bool replaces = !temporary_.empty();
  if (replaces) {
    check(fsync(descriptor_));
  }
  if (nameless_) {
    check(linkat(AT_FDCWD, path_of_descriptor(descriptor_).c_str(), AT_FDCWD, temporary_.c_str(),
                 AT_SYMLINK_FOLLOW));
  }
  check(close(std::exchange(descriptor_, -1)));
  if (replaces) {
    check(rename(temporary_.c_str(), target_.c_str()));
  }
  temporary_.clear();
}

void write_file(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(contents)));
  file.commit();
}

void require_writable(const fs::path& path) {
  // Opening and closing a pipe would tell its reader that the data has ended.
  if (!is_device_or_pipe(path)) {
    const AtomicFile trial(path);
  }
}

void create_folder(const fs::path& folder, std::string_view flag) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw RunError(formatted("cannot create the folder '{}': {}. Give another --{}.", folder.string(),
                             error.message(), flag));
  }
}

std::optional<std::string> read_file_if_present(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    return std::nullopt;
  }
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

namespace {

[[noreturn]] void fail_to_log(const std::filesystem::path& path, int code) {
  throw RunError(formatted("cannot write '{}': {}. {}", path.string(), describe_errno(code),
                           code == ENOSPC || code == EDQUOT ? "Free some space, or choose another folder."
                                                            : "Choose another folder."));
}

}  // namespace

// Without O_NONBLOCK, opening a pipe waits for a reader. Regular files ignore the flag.
LogFile::LogFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) {
    fail_to_log(path_, errno);
  }
}

LogFile::~LogFile() { close(descriptor_); }

void LogFile::append(std::string_view entry) {
  for (size_t done = 0; done < entry.size();) {
    const ssize_t written = write(descriptor_, entry.data() + done, entry.size() - done);
    const int code = errno;
    if (written >= 0) {
      done += written;
    } else if (code != EINTR) {
      if (done > 0) {
        std::ignore = ftruncate(descriptor_, lseek(descriptor_, 0, SEEK_CUR) - static_cast<off_t>(done));
      }
      fail_to_log(path_, code);
    }
  }
}

FileLock::FileLock(const fs::path& path) {
  std::error_code ignored;
  descriptor_ =
      open(path.c_str(), O_CLOEXEC | (fs::is_directory(path, ignored) ? O_RDONLY : O_RDWR | O_CREAT), 0666);
  if (descriptor_ < 0) {
    open_error_ = errno;
    return;
  }
  held_ = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  busy_ = !held_ && errno == EWOULDBLOCK;
}

FileLock::~FileLock() { close(descriptor_); }

namespace {

std::string read_bytes(const fs::path& file, size_t most_bytes) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(most_bytes + 1, '\0');
  if (!stream || stream.read(bytes.data(), std::ssize(bytes)).bad()) {
    throw UsageError(describe_errno(errno) + ". Check the path, which starts from the working directory.");
  }
  bytes.resize(stream.gcount());
  if (bytes.size() > most_bytes) {
    throw UsageError("it is larger than " + format_bytes(most_bytes) + ". Give a text file.");
  }
  return bytes;
}

// What PowerShell's > writes. `bytes` starts with the byte-order mark.
std::string utf8_from_utf16(std::string_view bytes) {
  const size_t high = bytes.starts_with('\xFF') ? 1 : 0;
  std::u16string units;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[i + high]) << 8 |
                                   static_cast<uint8_t>(bytes[i + 1 - high]));
  }
  try {
    return fs::path(units).string();  // the standard library's only converter that is not deprecated
  } catch (const fs::filesystem_error&) {
    throw UsageError("it is not valid UTF-16. Save it as UTF-8.");
  }
}

std::string read_text(const fs::path& file, size_t most_bytes) {
  std::string text = read_bytes(file, most_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = utf8_from_utf16(text);
  }
  if (text.find('\0') != std::string::npos) {
    throw UsageError("it is not UTF-8 text. Give a text file.");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) {
    text.erase(0, kByteOrderMark.size());
  }
  return text;
}

// Empty if it is unknown. An empty `user` is this process's.
std::string home_folder(const std::string& user) {
  if (const char* home = std::getenv("HOME"); user.empty() && home != nullptr && *home != '\0') {
    return home;
  }
  const passwd* entry = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  return entry != nullptr ? entry->pw_dir : "";
}

}  // namespace

std::vector<std::string> read_typed_lines(const fs::path& file, size_t most_bytes) {
  const std::string text = read_text(file, most_bytes);
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    lines.push_back(text.substr(start, end - start));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

fs::path expand_home(const std::string& file) {
  if (!file.starts_with('~')) {
    return file;
  }
  const size_t slash = std::min(file.find('/'), file.size());
  const std::string home = home_folder(file.substr(1, slash - 1));
  return home.empty() ? file : home + file.substr(slash);
}

}  // namespace cnnbench::inline base
