#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace cnnbench {

// A file without a name, for what a process and its child have to tell each other. Unlike a pipe it never
// blocks, and unlike a temporary file it needs no folder and leaves nothing behind. Children inherit it.
class MemoryFile {
 public:
  MemoryFile();  // throws a RunError
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::filesystem::path path() const;  // holds in a child too
  std::string contents() const;

  // What write_texts() has left. Empty unless it finished.
  std::vector<std::string> texts() const;

 private:
  int descriptor_ = -1;
};

// For the path of a MemoryFile. Both throw a RunError.
void write_in_place(const std::filesystem::path& file, const std::string& contents);
void write_texts(const std::filesystem::path& file, std::span<const std::string> texts);

}  // namespace cnnbench
