#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "input/data_files.h"

// The ways in which a data set can lie on disk. `root` is what find_root() returns. A function that finds
// files returns nothing if the split does not lie there in its way, and throws a RunError if a folder cannot
// be listed or has more than one meaning.

namespace cnnbench::input {

// Beside converted shards. Line n names the class with label n.
inline constexpr std::string_view kLabelsFile = "labels.txt";

// TFRecord files named after the split and numbered N-of-M, in `root` or in the split's subfolder.
std::optional<DataFiles> find_shards(const std::filesystem::path& root, Split split);
bool is_shard_name(std::string_view name);  // of any split

// data_batch_N or test_batch, with or without .bin, in `root` or in the folder that the archive unpacks to.
std::optional<DataFiles> find_cifar_batches(const std::filesystem::path& root, Split split);
bool is_cifar_batch_name(std::string_view name);

// SPLIT/CLASS/IMAGE, or CLASS/IMAGE for a training split alone, or SPLIT/IMAGE with a list of labels.
std::optional<DataFiles> find_class_folders(const std::filesystem::path& root, Split split);
// CLASS/IMAGE, if `root` is itself named like a validation or test split, or its classes are numbered, or the
// weights were `trained_elsewhere`.
std::optional<DataFiles> find_held_out_class_folders(const std::filesystem::path& root,
                                                     bool trained_elsewhere);
// Those of the first split there is, without listing the images.
std::vector<std::string> class_folder_names(const std::filesystem::path& root);
// Throws a RunError if there is more to say than that the split is missing.
void explain_missing_class_folders(const std::filesystem::path& root, Split split);

// For segmentation: images/ beside masks/, with the splits above or below them, or alone for a training
// split. These take --data_dir itself.
bool has_masked_images(const std::filesystem::path& data_dir);
std::optional<DataFiles> find_masked_images(const std::filesystem::path& data_dir, Split split);
// Those without splits, if `data_dir` is itself named like a validation or test split, or
// `trained_elsewhere`.
std::optional<DataFiles> find_held_out_masked_images(const std::filesystem::path& data_dir,
                                                     bool trained_elsewhere);
[[noreturn]] void refuse_missing_masks(const std::filesystem::path& data_dir, Split split);

}  // namespace cnnbench::input
