#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace cnnbench {

// A regular file, open for reading. A folder, a device or a pipe, which could block for ever, is refused.
// Every failure is a RunError that names the path.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }  // in bytes, when it was opened

  // Fills all of `bytes`.
  void read(int64_t offset, std::span<std::byte> bytes) const;
  std::string read_string(int64_t offset, int64_t count) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  int64_t size_ = 0;
};

}  // namespace cnnbench
