#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"
#include "input/layouts/splits.h"

namespace cnnbench::input {
namespace {

namespace fs = std::filesystem;

constexpr const char* kImagesFolder = "images";

// Both paths start from --data_dir.
struct MaskedFolder {
  fs::path images;
  fs::path masks;
  std::optional<SplitName> split;
};

bool is_png_name(const fs::path& file) { return lower_case(file.extension().string()) == ".png"; }

// The name of the subfolder that holds the masks of `folder`/images. Detection's data sets keep text in
// theirs.
std::optional<std::string> masks_folder_in(const fs::path& folder) {
  if (is_folder(folder / kImagesFolder)) {
    for (const char* name : {"masks", "annotations", "labels"}) {
      if (is_folder(folder / name) && find_file_below(folder / name, is_png_name)) {
        return name;
      }
    }
  }
  return std::nullopt;
}

std::vector<MaskedFolder> masked_folders(const fs::path& data_dir) {
  std::vector<MaskedFolder> found;
  const std::optional<std::string> masks = masks_folder_in(data_dir);
  for (const fs::path name : subfolders_of(masks ? data_dir / kImagesFolder : data_dir)) {
    const std::optional<SplitName> split = parse_split_name(name.string());
    if (split && masks && is_folder(data_dir / *masks / name)) {
      found.push_back({.images = kImagesFolder / name, .masks = *masks / name, .split = split});
    } else if (const std::optional<std::string> own =
                   split && !masks ? masks_folder_in(data_dir / name) : std::nullopt) {
      found.push_back({.images = name / kImagesFolder, .masks = name / *own, .split = split});
    }
  }
  if (masks && found.empty()) {
    found.push_back({.images = kImagesFolder, .masks = *masks});
  }
  std::ranges::stable_sort(found, {},
                           [](const MaskedFolder& each) { return each.split.value_or(SplitName()).rank; });
  return found;
}

DataFiles list_masked(const fs::path& data_dir, const MaskedFolder& folder) {
  std::map<std::string, std::string> masks;  // by stem
  for (const FolderEntry& entry : list_folder(data_dir / folder.masks)) {
    if (!entry.is_folder && is_png_name(entry.name)) {
      masks[fs::path(entry.name).stem().string()] = entry.name;
    }
  }
  DataFiles data{.layout = Layout::kMaskedImages, .folder = data_dir};
  std::vector<std::string> subfolders;
  for (const FolderEntry& entry : list_folder(data_dir / folder.images)) {
    const fs::path image = folder.images / entry.name;
    if (entry.is_folder) {
      subfolders.push_back(entry.name);
    } else if (is_image(data_dir / image)) {
      const std::string stem = image.stem().string();
      const auto mask = masks.contains(stem) ? masks.find(stem) : masks.find(stem + "_mask");
      if (mask == masks.end()) {
        throw RunError(formatted("the image '{}' has no mask. Add '{}.png', or remove the image.",
                                 (data_dir / image).string(), (data_dir / folder.masks / stem).string()));
      }
      data.files.push_back({.name = image.string(), .label = std::ssize(data.masks)});
      data.masks.push_back((folder.masks / mask->second).string());
    }
  }
  const std::string images = (data_dir / folder.images).string();
  if (data.files.empty()) {
    throw RunError(formatted("'{}' holds no images. Put them directly in that folder.", images));
  }
  if (!subfolders.empty()) {
    data.notes.push_back(
        formatted("in '{}', these subfolders are left out: {}.", images, some_of(subfolders)));
  }
  return data;
}

}  // namespace

bool has_masked_images(const fs::path& data_dir) { return !masked_folders(data_dir).empty(); }

std::optional<DataFiles> find_masked_images(const fs::path& data_dir, Split split) {
  std::vector<MaskedFolder> folders = masked_folders(data_dir);
  const auto role_of = [](const MaskedFolder& each) {
    return each.split ? each.split->role : SplitRole::kTraining;
  };
  std::ranges::stable_sort(folders, {}, role_of);
  for (const MaskedFolder& folder : folders) {
    if ((role_of(folder) == SplitRole::kTraining) == (split == Split::kTraining)) {
      DataFiles data = list_masked(data_dir, folder);
      if (role_of(folder) == SplitRole::kTest) {
        data.notes.push_back(formatted("there is no validation split, so '{}' stands in for it.",
                                       (data_dir / folder.images).string()));
      }
      return data;
    }
  }
  return std::nullopt;
}

std::optional<DataFiles> find_held_out_masked_images(const fs::path& data_dir, bool trained_elsewhere) {
  const std::vector<MaskedFolder> folders = masked_folders(data_dir);
  const std::optional<SplitName> own = parse_split_name(fs::canonical(data_dir).filename().string());
  if (folders.empty() || folders.front().split ||
      !(trained_elsewhere || (own && own->role != SplitRole::kTraining))) {
    return std::nullopt;
  }
  return list_masked(data_dir, folders.front());
}

void refuse_missing_masks(const fs::path& data_dir, Split split) {
  throw RunError(
      formatted("'{0}' holds no {1} split for segmentation. Put the images in {1}/images/, and for each a "
                "PNG mask of the "
                "same name in {1}/masks/.",
                data_dir.string(), name_of(split)));
}

}  // namespace cnnbench::input
