#include <algorithm>
#include <string>

#include "base/text.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"

namespace cnnbench::input {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNumberedBatch = "data_batch_";

bool is_batch(std::string_view name, Split split, std::string_view suffix) {
  if (!name.ends_with(suffix)) {
    return false;
  }
  name.remove_suffix(suffix.size());
  if (split == Split::kValidation) {
    return name == "test_batch";
  }
  return name.starts_with(kNumberedBatch) && whole_number(name.substr(kNumberedBatch.size()));
}

// CIFAR-10 has five, but a set like it may have any number. So only a gap in the numbers shows a loss.
void find_missing_batches(DataFiles& batches) {
  int64_t last = 0;
  for (const DataFile& file : batches.files) {
    last = std::max(
        last, whole_number(fs::path(file.name).stem().string().substr(kNumberedBatch.size())).value_or(0));
  }
  if (last > std::ssize(batches.files)) {
    batches.faults.push_back(
        formatted("'{}' holds only {} of the batch files 1 to {}. Copy the missing ones.",
                  batches.folder.string(), batches.files.size(), last));
  }
}

}  // namespace

bool is_cifar_batch_name(std::string_view name) {
  if (name.ends_with(".bin")) {
    name.remove_suffix(4);
  }
  return is_batch(name, Split::kTraining, "") || is_batch(name, Split::kValidation, "");
}

// Where both versions lie side by side, they hold the same images.
std::optional<DataFiles> find_cifar_batches(const fs::path& root, Split split) {
  for (const fs::path& folder : {root, root / "cifar-10-batches-py", root / "cifar-10-batches-bin"}) {
    const std::vector<FolderEntry> entries =
        is_folder(folder) ? list_folder(folder, is_cifar_batch_name) : std::vector<FolderEntry>();
    for (const std::string_view suffix : {"", ".bin"}) {
      DataFiles batches{.layout = Layout::kCifarBatches, .folder = folder, .is_cifar10 = true};
      for (const FolderEntry& entry : entries) {
        if (is_batch(entry.name, split, suffix)) {
          batches.files.push_back({.name = entry.name});
        }
      }
      if (split == Split::kTraining) {
        find_missing_batches(batches);
      }
      if (!batches.files.empty()) {
        return batches;
      }
    }
  }
  return std::nullopt;
}

}  // namespace cnnbench::input
