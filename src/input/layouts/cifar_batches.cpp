#include <string>

#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

bool is_batch(std::string_view name, Split split, std::string_view suffix) {
  constexpr std::string_view kNumbered = "data_batch_";
  if (!name.ends_with(suffix)) {
    return false;
  }
  name.remove_suffix(suffix.size());
  if (split == Split::kValidation) {
    return name == "test_batch";
  }
  return name.starts_with(kNumbered) && name.size() > kNumbered.size() &&
         name.find_first_not_of("0123456789", kNumbered.size()) == std::string_view::npos;
}

// Where both versions lie side by side, they hold the same images.
std::optional<DataFiles> batches_in(const fs::path& folder, Split split) {
  const std::vector<FolderEntry> entries = list_folder(folder);
  for (const std::string_view suffix : {"", ".bin"}) {
    DataFiles batches{.layout = Layout::kCifarBatches, .folder = folder};
    for (const FolderEntry& entry : entries) {
      if (is_batch(entry.name, split, suffix)) {
        batches.files.push_back({.name = entry.name});
      }
    }
    if (!batches.files.empty()) {
      return batches;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<DataFiles> find_cifar_batches(const fs::path& data_dir, Split split) {
  std::optional<DataFiles> batches = batches_in(data_dir, split);
  for (const char* unpacked : {"cifar-10-batches-py", "cifar-10-batches-bin"}) {
    if (!batches && is_folder(data_dir / unpacked)) {
      batches = batches_in(data_dir / unpacked, split);
    }
  }
  return batches;
}

}  // namespace cnnbench
