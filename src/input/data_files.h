#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/record.h"
#include "input/dataset.h"

namespace cnnbench::input {

enum class Layout : uint8_t { kShards, kCifarBatches, kClassFolders, kMaskedImages };

struct DataFile {
  std::string name;   // within DataFiles::folder
  int64_t label = 0;  // of an image in a class folder; of a masked image, its place in DataFiles::masks
};

// The files of one split of a data set.
struct DataFiles {
  Layout layout = Layout::kShards;
  std::filesystem::path folder;
  std::vector<DataFile> files;  // never empty
  // Element i names label i + 1, and is empty if no class has that label. No elements if the files name none.
  std::vector<std::string> classes;
  std::vector<int32_t> new_labels;  // for each label in the shards; empty if those are used as they are
  bool is_cifar10 = false;          // as the format or its metadata says
  std::vector<std::string> notes;   // what was left out or taken for granted
  std::vector<std::string> faults;  // signs that the split is not whole, although the files can be read
  std::vector<std::string> masks;   // within `folder`

  bool has_image_files() const { return layout == Layout::kClassFolders || layout == Layout::kMaskedImages; }
  std::filesystem::path path(const DataFile& file) const { return folder / file.name; }
  // An image is a file of one deferred record, so that several threads can wait for the disk.
  std::unique_ptr<formats::RecordReader> open(const DataFile& file) const;
  // Nothing if the files are empty, or damaged before it.
  std::optional<formats::Record> first_record() const;
  // Asks for the size of every file. Throws a RunError if one cannot be read.
  int64_t bytes() const;
};

std::string_view name_of(Layout layout);  // "TFRecord shards"
std::string_view name_of(Split split);    // "train" or "validation", as in the names of files

// Tells the layout from the names in `data_dir`; docs/data.md gives the rules. Nothing if it lacks the split.
// Throws a RunError if a folder cannot be listed, or its layout has more than one meaning.
std::optional<DataFiles> look_for_data_files(const std::filesystem::path& data_dir, Split split);
// The same, but a missing split is a RunError too.
DataFiles find_data_files(const std::filesystem::path& data_dir, Split split);
// Whether a training split lies apart from the validation split. Lists no images.
bool has_training_split(const std::filesystem::path& data_dir);
// For a run that only evaluates: the validation split, or else images without splits that are plainly all
// held out. With `trained_elsewhere`, any are.
DataFiles find_evaluation_files(const std::filesystem::path& data_dir, bool trained_elsewhere = false);

// Gives each class the label that its name has in `names`. Throws a RunError if that list lacks one. Files
// that name no classes keep their labels.
DataFiles with_classes(DataFiles data, const std::vector<std::string>& names);

// Throws a RunError if the files are plainly not of that data set, or have too many classes for it, or for
// `labelling` if that has any.
void require_fit(const DataFiles& data, const Dataset& dataset, const Labelling& labelling = {});

// CIFAR-10 if the files are plainly that, else ImageNet. Null if `data_dir` is no folder. Quick at any size.
const Dataset* recognise_dataset(const std::filesystem::path& data_dir);

struct ExampleCount {
  int64_t examples = 0;
  bool estimated = false;
};

// Counts small splits, and estimates large ones from a few of their files. Shards that are laid out like a
// whole split of `standard_size` examples get exactly that. The same files always give the same answer, so
// that workers agree. Damage ends a file early here; reading it reports the damage.
ExampleCount count_examples(const DataFiles& data, int64_t standard_size);

}  // namespace cnnbench::input
