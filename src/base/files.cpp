#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, int code) {
  const char* remedy = "Choose another path.";
  if (code == ENOENT) {
    remedy = "Create its folder, or choose another path.";
  } else if (code == ENOSPC || code == EDQUOT) {
    remedy = "Free some space, or choose another path.";
  }
  throw RunError(formatted("cannot write '{}': {}. {}", path.string(), describe_errno(code), remedy));
}

bool is_device_or_pipe(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

// Standard output or error, if `path` is the file that it goes to, as /dev/stdout is in a redirected run.
// Replacing that file would lose the console's lines.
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

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (fs::is_directory(path_, error) || !path_.has_filename()) {
    fail(path_, EISDIR);
  }
  if (const std::optional<int> stream = console_stream_behind(path_)) {
    descriptor_ = fcntl(*stream, F_DUPFD_CLOEXEC, 0);
  } else if (is_device_or_pipe(path_)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    target_ = fs::weakly_canonical(path_, error);
    if (error) {
      fail(path_, error.value());
    }
    // Random, not the process number: hosts and containers that share a folder repeat those.
    temporary_ = target_.parent_path() / formatted(".cnnbench-{:08x}.tmp", std::random_device()());
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    fail(path_, errno);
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
  const bool replaces = !temporary_.empty();
  if ((replaces && fsync(descriptor_) != 0) || close(std::exchange(descriptor_, -1)) != 0 ||
      (replaces && rename(temporary_.c_str(), target_.c_str()) != 0)) {
    fail(path_, errno);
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

std::optional<std::string> read_file_if_present(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    return std::nullopt;
  }
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

}  // namespace cnnbench
