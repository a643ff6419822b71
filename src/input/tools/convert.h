#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/thread_pool.h"
#include "input/dataset.h"

namespace cnnbench::input {

// A hidden folder in the target, where files wait until all are whole. One process at a time can have it.
// Every failure is a RunError.
class Staging {
 public:
  // Makes the target if need be, and clears away what a killed conversion on this host has left.
  explicit Staging(std::filesystem::path target);
  ~Staging();  // discards what was not published
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  // Where to write the file that is to have this name in the target.
  std::filesystem::path add(const std::string& name);
  // Puts all those files into the target, or none. It replaces nothing there.
  void publish() const;

 private:
  [[noreturn]] void fail(int code) const;

  std::filesystem::path target_;
  std::filesystem::path path_;
  std::optional<FileLock> lock_;
  std::vector<std::string> names_;
};

struct ConvertConfig {
  std::filesystem::path source;  // class folders
  std::filesystem::path target;
  int64_t shards = 0;  // for each split; 0: one for every 1,250 images, as in ImageNet's training split
  uint64_t seed = 0;   // of the training images' order
  // Is told what is left out.
  std::function<void(const std::string&)> note = [](const std::string& /*text*/) {};
};

struct ConvertedSplit {
  Split split = Split::kTraining;
  int64_t images = 0;
  int64_t classes = 0;
  int64_t shards = 0;
  int64_t bytes = 0;
};

// Writes each split's images, byte for byte, into TFRecord shards, and the classes into labels.txt. Shows a
// progress bar. Every image is decoded first. Any failure is a RunError, and leaves no shards in the target.
std::vector<ConvertedSplit> convert_images(const ConvertConfig& config, ThreadPool& pool);

}  // namespace cnnbench::input
