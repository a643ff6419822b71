#pragma once

#include <filesystem>

namespace cnnbench::suite {

// A new folder with a hidden name, which goes with its contents when this object does.
class ScratchFolder {
 public:
  // Empty: in the system's folder for temporary files. Throws a RunError.
  explicit ScratchFolder(const std::filesystem::path& parent = {});
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Keeps it under that name, on the same file system. Throws a RunError.
  void move_to(const std::filesystem::path& target);

  // Removes those that a killed process left there.
  static void remove_leftovers(const std::filesystem::path& parent);

 private:
  std::filesystem::path path_;
};

// Creates the folders above `target` too. Throws a RunError.
void move_path(const std::filesystem::path& source, const std::filesystem::path& target);

}  // namespace cnnbench::suite
