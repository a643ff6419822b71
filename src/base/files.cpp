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
#include "base/paths.h"
#include "base/text.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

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

}  // namespace cnnbench
