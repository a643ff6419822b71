#include "formats/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"

namespace cnnbench {

// Without O_NONBLOCK, opening a pipe waits for a writer. Regular files ignore the flag.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  std::string fault;
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) {
    const int code = errno;
    fault = describe_errno(code) + (code == EMFILE ? ". Raise the limit with 'ulimit -n'."
                                                   : ". Check the path and its permissions.");
  } else if (!S_ISREG(status.st_mode)) {
    fault = formatted("it is {}. Put a regular file in its place.",
                      S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  if (!fault.empty()) {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
    throw RunError(formatted("cannot read '{}': {}", path_.string(), fault));
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    const int code = errno;
    if (count > 0) {
      bytes = bytes.subspan(count);
      offset += count;
    } else if (count == 0 || code != EINTR) {
      throw RunError(formatted("cannot read '{}' at byte {}: {}.", path_.string(), offset,
                               count == 0 ? "it has shrunk since it was opened. Leave it alone during a run"
                                          : describe_errno(code) + ". Check the disk or the mount"));
    }
  }
}

std::string InputFile::read_string(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace cnnbench
