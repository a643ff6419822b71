#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "input/pipeline_options.h"

namespace cnnbench {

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

}  // namespace cnnbench
