#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "input/record_stream.h"

namespace cnnbench {

struct Shards {
  std::vector<std::filesystem::path> files;  // sorted, and never empty
  int64_t bytes = 0;
};

// The files SPLIT-*-of-* directly in `folder`. Indexes, checksums and further copies of a shard
// are left out. Throws a RunError if there is none, or if one
// cannot be read.
Shards find_shards(const std::filesystem::path& folder, std::string_view split);

// Takes one record at a time from `cycle_length` open files in rotation; a file that ends gives its turn to
// the next. The files are shuffled anew for each epoch.
std::unique_ptr<RecordStream> interleave_shards(Shards shards, int cycle_length, const Random& random);

}  // namespace cnnbench
