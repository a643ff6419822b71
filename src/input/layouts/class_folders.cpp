#include <algorithm>
#include <array>
#include <string>
#include <system_error>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "input/decode.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 16;

// Formats that cannot be decoded count too: leaving them out would shrink the data set without a word.
bool is_image(const fs::path& file) {
  constexpr std::array kSuffixes = {".jpeg", ".jpg",  ".png", ".bmp",  ".gif",
                                    ".webp", ".tiff", ".tif", ".heic", ".avif"};
  const std::string suffix = lower_case(file.extension().string());
  if (std::ranges::count(kSuffixes, suffix) > 0) {
    return true;
  }
  if (std::error_code broken_link; !fs::is_regular_file(file, broken_link)) {
    return false;
  }
  const InputFile other(file);
  return has_image_signature(other.read_string(0, std::min(other.size(), kSignatureBytes)));
}

void add_images(const fs::path& subfolder, int64_t label, int depth, DataFiles& images) {
  if (depth > kMaxDepth) {
    throw RunError(formatted("'{}' is more than {} folders deep. Look for a symbolic link that loops.",
                             (images.folder / subfolder).string(), kMaxDepth));
  }
  for (const FolderEntry& entry : list_folder(images.folder / subfolder)) {
    const fs::path name = subfolder / entry.name;
    if (entry.is_folder) {
      add_images(name, label, depth + 1, images);
    } else if (is_image(images.folder / name)) {
      images.files.push_back({.name = name.string(), .label = label});
    }
  }
}

std::vector<std::string> subfolders_of(const fs::path& folder) {
  std::vector<std::string> names;
  for (FolderEntry& entry : list_folder(folder)) {
    if (entry.is_folder) {
      names.push_back(std::move(entry.name));
    }
  }
  return names;
}

// A folder named "train" is no split if it has no classes in it, and has other classes beside it.
bool is_class_of_railway_trains(const fs::path& folder) {
  const fs::path parent = folder.parent_path();
  return subfolders_of(folder).empty() && subfolders_of(parent).size() > 1 && !is_folder(parent / "test");
}

// With a path that is one level too high, a whole data set would pass for a single class.
void refuse_nested_data_set(const fs::path& data_dir) {
  for (const std::string& name : subfolders_of(data_dir)) {
    if (const std::optional<fs::path> split = find_split_folder(data_dir / name, Split::kTraining)) {
      throw RunError(
          formatted("'{}' looks like a data set of its own, not like a class, since it holds '{}'. "
                    "Give that path instead, or move the splits above the classes.",
                    (data_dir / name).string(), split->filename().string()));
    }
  }
}

}  // namespace

std::optional<DataFiles> find_class_folders(const fs::path& data_dir, Split split) {
  std::optional<fs::path> training = find_split_folder(data_dir, Split::kTraining);
  const std::optional<fs::path> validation = find_split_folder(data_dir, Split::kValidation);
  std::optional<fs::path> folder = split == Split::kTraining ? training : validation;
  if (split == Split::kTraining && !validation && (!training || is_class_of_railway_trains(*training))) {
    refuse_nested_data_set(data_dir);
    folder = training = data_dir;
  }
  if (!folder) {
    return std::nullopt;
  }

  // The training split numbers the classes, so that a validation split that lacks some has the same labels.
  DataFiles images{.layout = Layout::kClassFolders,
                   .folder = *folder,
                   .classes = subfolders_of(training.value_or(*folder))};
  if (images.classes.empty()) {
    images.classes = subfolders_of(*folder);
  }
  for (const std::string& name : subfolders_of(*folder)) {
    const auto known = std::ranges::lower_bound(images.classes, name);
    if (known == images.classes.end() || *known != name) {
      throw RunError(formatted("the class '{}' has no folder in '{}'. Give both splits the same classes.",
                               (*folder / name).string(), training->string()));
    }
    add_images(name, known - images.classes.begin() + 1, 1, images);
  }
  return images.files.empty() ? std::nullopt : std::optional(std::move(images));
}

}  // namespace cnnbench
