#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Tells splits from classes, and from the folders that merely wrap a data set. A name alone cannot: "train"
// and "test_tube" are also things in pictures. So what a folder holds, and what lies beside it, count too.

namespace cnnbench::input {

enum class SplitRole : uint8_t { kTraining, kValidation, kTest };

struct SplitName {
  SplitRole role = SplitRole::kTraining;
  int rank = 0;           // of two names for one role, the lower is the more usual
  std::string rest;       // the name's other words
  bool plain = false;     // those say nothing: "seg_train" and "val2017", but not "bullet_train"
  bool everyday = false;  // the split's word may also name a class
};

// Nothing if no word of the name is a split's.
std::optional<SplitName> parse_split_name(std::string_view name);

// Whether two of these names are plainly splits of one data set.
bool has_split_pair(std::span<const std::string> names);

struct SplitFolder {
  std::filesystem::path path;
  SplitName name;
};

struct SplitLevel {
  std::vector<SplitFolder> splits;  // empty if the subfolders are classes
  std::vector<std::string> others;  // the first few other subfolders that hold data

  // The folder with the most usual name for the role. Throws a RunError if two are equally usual. Adds to
  // `notes` that the others are left out.
  std::optional<std::filesystem::path> folder_of(SplitRole role, std::vector<std::string>& notes) const;
};

// Throws a RunError if a subfolder might as well be a split as a class.
SplitLevel find_splits(const std::filesystem::path& folder);

// `data_dir`, or the folder below it at which the data set starts, if those between hold no other data.
std::filesystem::path find_root(const std::filesystem::path& data_dir);

// The folder within a split that has its classes or its loose images, as in seg_train/seg_train or
// val/images. It is never one of the sorted `classes`.
std::filesystem::path unwrap_split(std::filesystem::path folder, std::span<const std::string> classes = {});

}  // namespace cnnbench::input
