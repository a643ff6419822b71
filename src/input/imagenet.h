#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "input/batch.h"

namespace cnnbench {

struct ImageNetConfig {
  std::filesystem::path folder;  // holds the TFRecord shards train-*-of-*
  uint64_t seed = 0;
  int threads = 0;       // 0: one for each usable CPU
  int cycle_length = 0;  // shards read in rotation; 0: ten
};

// Shuffled, randomly cropped and mirrored training images in [-1, 1]. --forward_only takes this source too:
// tf_cnn_benchmarks gives it the training split, with the training preprocessing.
//
// The source's own threads start at once, so making it early hides the wait for the first batch. The
// examples and their order do not depend on `threads`. A folder without shards is a RunError here; damage
// inside a shard is one from next().
std::unique_ptr<BatchSource> make_imagenet_source(const BatchShape& shape, const ImageNetConfig& config);

// The memory that such a source takes once its shuffle buffer is full. Lists the folder, and so throws
// what make_imagenet_source would, but opens no shard.
int64_t imagenet_source_bytes(const BatchShape& shape, const ImageNetConfig& config);

}  // namespace cnnbench
