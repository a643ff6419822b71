#include "base/memory_file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/kernel_files.h"
#include "base/text.h"

namespace cnnbench {
namespace {

constexpr std::string_view kEndOfTexts = "end";

}  // namespace

MemoryFile::MemoryFile() {
  const auto first = static_cast<int>(syscall(SYS_memfd_create, "cnnbench", 0));
  // If one of our standard streams is closed, the file would take its number, and a child lose it.
  descriptor_ = first < 0 ? first : fcntl(first, F_DUPFD, STDERR_FILENO + 1);
  const int code = errno;
  close(first);
  if (descriptor_ < 0) {
    throw RunError(formatted("cannot make a file in memory: {}. Raise ulimit -n.", describe_errno(code)));
  }
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::filesystem::path MemoryFile::path() const { return formatted("/proc/self/fd/{}", descriptor_); }

std::string MemoryFile::contents() const { return read_file_if_present(path()).value_or(""); }

std::vector<std::string> MemoryFile::texts() const {
  const std::string all = contents();
  std::vector<std::string> texts;
  for (std::string_view rest = all; rest != kEndOfTexts;) {
    const std::optional<int64_t> size = leading_number(rest);
    const size_t colon = rest.find(':');
    if (!size || colon == std::string_view::npos || static_cast<size_t>(*size) >= rest.size() - colon) {
      return {};
    }
    texts.emplace_back(rest.substr(colon + 1, *size));
    rest.remove_prefix(colon + 1 + *size);
  }
  return texts;
}

void write_in_place(const std::filesystem::path& file, const std::string& contents) {
  if (!(std::ofstream(file, std::ios::binary) << contents << std::flush)) {
    throw RunError(formatted("cannot write '{}': {}. Check that /proc is mounted, and ulimit -f.",
                             file.string(), describe_errno(errno)));
  }
}

void write_texts(const std::filesystem::path& file, std::span<const std::string> texts) {
  std::string all;
  for (const std::string& text : texts) {
    all += std::to_string(text.size()) + ":" + text;
  }
  write_in_place(file, all.append(kEndOfTexts));
}

}  // namespace cnnbench
