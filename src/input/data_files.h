#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/record.h"
#include "input/pipeline_options.h"

namespace cnnbench {

enum class Layout : uint8_t { kShards, kCifarBatches, kClassFolders };

struct DataFile {
  std::string name;   // within DataFiles::folder
  int64_t label = 0;  // of an image in a class folder
};

// The files of one split of a data set.
struct DataFiles {
  Layout layout = Layout::kShards;
  std::filesystem::path folder;
  std::vector<DataFile> files;       // sorted, and never empty
  std::vector<std::string> classes;  // the class folders, whose labels are 1, 2, ...

  std::filesystem::path path(const DataFile& file) const { return folder / file.name; }
  // A class folder's image is a file of one deferred record, so that several threads can wait for the disk.
  std::unique_ptr<RecordReader> open(const DataFile& file) const;
  // Asks for the size of every file. Throws a RunError if one cannot be read.
  int64_t bytes() const;
};

std::string_view name_of(Layout layout);  // "TFRecord shards"
std::string_view name_of(Split split);    // "train" or "validation", as in the names of files

// Tells the layout from the names in `data_dir`; docs/data.md gives the rules. Nothing if it lacks the split.
// Throws a RunError if a folder cannot be listed.
std::optional<DataFiles> look_for_data_files(const std::filesystem::path& data_dir, Split split);
// The same, but a missing split is a RunError too.
DataFiles find_data_files(const std::filesystem::path& data_dir, Split split);

// Throws a RunError if the files are plainly not of that data set, or have too many classes for it.
void require_fit(const DataFiles& data, const Dataset& dataset);

// The data set that the files belong to. Null if they do not tell, or cannot be read. Quick at any size.
const Dataset* recognise_dataset(const std::filesystem::path& data_dir);

}  // namespace cnnbench
