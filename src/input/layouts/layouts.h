#pragma once

#include <filesystem>
#include <optional>

#include "input/data_files.h"

// One function for each way in which a data set can lie on disk. Each returns nothing if `data_dir` does not
// hold the split in that way, and throws a RunError if a folder cannot be listed.

namespace cnnbench {

// SPLIT-*-of-*, in `data_dir` or in the split's subfolder. Indexes, checksums and further copies of a shard
// are left out.
std::optional<DataFiles> find_shards(const std::filesystem::path& data_dir, Split split);

// data_batch_N or test_batch, with or without .bin, in `data_dir` or in the folder that the archive unpacks
// to.
std::optional<DataFiles> find_cifar_batches(const std::filesystem::path& data_dir, Split split);

// SPLIT/CLASS/IMAGE, or CLASS/IMAGE for a training split alone.
std::optional<DataFiles> find_class_folders(const std::filesystem::path& data_dir, Split split);

}  // namespace cnnbench
