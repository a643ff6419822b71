#include "input/data_files.h"

#include <unistd.h>

#include <system_error>
#include <utility>

#include "base/format.h"
#include "formats/cifar.h"
#include "formats/input_file.h"
#include "formats/tfrecord.h"
#include "input/labelled_image.h"
#include "input/layouts/layouts.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

class WholeFile : public RecordReader {
 public:
  WholeFile(const fs::path& path, int64_t label)
      : record_(Record{.place = {.file = path.string()}, .label = label, .deferred = true}) {}

  std::optional<Record> next() override { return std::exchange(record_, std::nullopt); }

 private:
  std::optional<Record> record_;
};

// Opening every file would be slow on a network mount, so only a doubtful one is opened, for its error.
int64_t readable_bytes(const fs::path& file) {
  std::error_code error;
  const auto bytes = static_cast<int64_t>(fs::file_size(file, error));
  return error || access(file.c_str(), R_OK) != 0 ? InputFile(file).size() : bytes;
}

// COCO's and LibriSpeech's shards are named like ImageNet's, but have other features.
bool starts_with_labelled_image(const DataFiles& shards) {
  for (const DataFile& file : shards.files) {
    if (const std::optional<Record> record = shards.open(file)->next()) {
      return has_class_label(record->bytes);
    }
  }
  return false;
}

}  // namespace

std::unique_ptr<RecordReader> DataFiles::open(const DataFile& file) const {
  switch (layout) {
    case Layout::kCifarBatches:
      return open_cifar_batch(path(file));
    case Layout::kClassFolders:
      return std::make_unique<WholeFile>(path(file), file.label);
    case Layout::kShards:
      break;
  }
  return std::make_unique<TfRecordReader>(path(file));
}

int64_t DataFiles::bytes() const {
  int64_t total = 0;
  for (const DataFile& file : files) {
    total += readable_bytes(path(file));
  }
  return total;
}

std::string_view name_of(Layout layout) {
  if (layout == Layout::kShards) {
    return "TFRecord shards";
  }
  return layout == Layout::kCifarBatches ? "CIFAR-10 batches" : "class folders";
}

std::string_view name_of(Split split) { return split == Split::kTraining ? "train" : "validation"; }

std::optional<DataFiles> look_for_data_files(const fs::path& data_dir, Split split) {
  // Shards of either split settle the layout: the images that they were made from may lie beside them.
  const Split other = split == Split::kTraining ? Split::kValidation : Split::kTraining;
  for (const auto find : {find_shards, find_cifar_batches}) {
    if (std::optional<DataFiles> files = find(data_dir, split); files || find(data_dir, other)) {
      return files;
    }
  }
  return find_class_folders(data_dir, split);
}

DataFiles find_data_files(const fs::path& data_dir, Split split) {
  if (std::optional<DataFiles> files = look_for_data_files(data_dir, split)) {
    return std::move(*files);
  }
  throw RunError(formatted(
      "'{0}' holds no {1} split: no TFRecord shards named {1}-*-of-*, no {2} of CIFAR-10, and no images in "
      "{1}/CLASS/. Set --data_dir to the folder that holds one of these.",
      data_dir.string(), name_of(split), split == Split::kTraining ? "data_batch_1" : "test_batch"));
}

void require_fit(const DataFiles& data, const Dataset& dataset) {
  if (data.layout == Layout::kCifarBatches && dataset.name != "cifar10") {
    throw RunError(formatted("'{}' holds {}, not {}. Give --data_name=cifar10, or leave that flag out.",
                             data.folder.string(), name_of(data.layout), dataset.name));
  }
  if (std::ssize(data.classes) >= dataset.classes) {
    throw RunError(formatted("'{}' has {} classes, but the networks for {} tell only {} apart. Remove some.",
                             data.folder.string(), data.classes.size(), dataset.name, dataset.classes - 1));
  }
}

const Dataset* recognise_dataset(const fs::path& data_dir) {
  try {
    for (const Split split : {Split::kTraining, Split::kValidation}) {
      if (const std::optional<DataFiles> shards = find_shards(data_dir, split)) {
        return starts_with_labelled_image(*shards) ? find_dataset("imagenet") : nullptr;
      }
      if (find_cifar_batches(data_dir, split)) {
        return find_dataset("cifar10");
      }
    }
    return nullptr;
  } catch (const RunError&) {
    return nullptr;  // whoever reads the files meets the same fault, and reports it
  }
}

}  // namespace cnnbench
