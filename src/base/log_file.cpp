#include "base/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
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

}  // namespace cnnbench
