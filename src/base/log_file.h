#pragma once

#include <filesystem>
#include <string_view>

namespace cnnbench {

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

}  // namespace cnnbench
