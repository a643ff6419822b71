#include "input/tools/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/text.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";  // holds the name of its owner's host

// Returns an errno value, or 0. Unlike rename(), link() fails if the new name is taken.
int move_without_replacing(const fs::path& from, const fs::path& to) {
  if (link(from.c_str(), to.c_str()) == 0) {
    return 0;
  }
  if (struct stat taken{}; lstat(to.c_str(), &taken) == 0) {
    return EEXIST;
  }
  return rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;  // the file system has no hard links
}

}  // namespace

Staging::Staging(fs::path target) : target_(std::move(target)), path_(target_ / ".unfinished") {
  std::error_code error;
  if (fs::create_directories(path_, error); error) {
    fail(error.value());
  }
  lock_ = open((path_ / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ < 0) {
    fail(errno);
  }
  try {
    take_over();
  } catch (const RunError&) {
    close(lock_);
    throw;
  }
}

void Staging::take_over() {
  const bool locked = flock(lock_, LOCK_EX | LOCK_NB) == 0;
  const bool busy = !locked && errno == EWOULDBLOCK;
  if (struct stat lock{}; busy || (fstat(lock_, &lock) == 0 && lock.st_nlink == 0)) {
    throw RunError(formatted("another conversion is writing to '{}'. Choose another folder for the shards.",
                             target_.string()));
  }
  utsname system{};
  uname(&system);
  const std::string host = system.nodename;
  // Some network file systems have no locks, or ones that other hosts do not see.
  if (const std::string owner = read_file_if_present(path_ / kLockFile).value_or("");
      !owner.empty() && (!locked || owner != host)) {
    throw RunError(
        formatted("a conversion on the host '{}' has begun to write to '{}'. If it has stopped, remove '{}'.",
                  owner, target_.string(), path_.string()));
  }
  if (pwrite(lock_, host.data(), host.size(), 0) < 0) {
    fail(errno);
  }
  for (const FolderEntry& entry : list_folder(path_)) {
    if (is_shard_name(entry.name) || entry.name == kLabelsFile) {
      unlink((path_ / entry.name).c_str());
    }
  }
}

Staging::~Staging() {
  for (const std::string& name : names_) {
    unlink((path_ / name).c_str());
  }
  unlink((path_ / kLockFile).c_str());
  close(lock_);  // NFS keeps an open file in its folder
  rmdir(path_.c_str());
}

fs::path Staging::add(const std::string& name) { return path_ / names_.emplace_back(name); }

void Staging::publish() const {
  for (size_t done = 0; done < names_.size(); ++done) {
    if (const int code = move_without_replacing(path_ / names_[done], target_ / names_[done]); code != 0) {
      for (const std::string& name : std::span(names_).first(done)) {
        unlink((target_ / name).c_str());
      }
      throw RunError(
          formatted("cannot move '{}' into '{}': {}. Convert again, into a folder that nothing else changes.",
                    (path_ / names_[done]).string(), target_.string(), describe_errno(code)));
    }
  }
}

void Staging::fail(int code) const {
  throw RunError(formatted("cannot write to '{}': {}. Choose another folder for the shards.",
                           target_.string(), describe_errno(code)));
}

}  // namespace cnnbench
