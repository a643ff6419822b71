#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"
#include "input/layouts/splits.h"

namespace cnnbench::input {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestLabelFileBytes = int64_t{16} << 20;  // Kaggle's has 2.5 MB

std::string stem_of(std::string_view image) { return fs::path(image).stem().string(); }

// Kaggle's list lies beside ILSVRC/, four levels above the images in ILSVRC/Data/CLS-LOC/val.
std::optional<fs::path> find_above(const fs::path& folder, const fs::path& name, int levels) {
  std::error_code absent;
  // A split is often a link into a shared copy, so the list may lie above either end of it.
  for (fs::path parent : {fs::absolute(folder, absent).lexically_normal(), fs::canonical(folder, absent)}) {
    for (int level = 0; level <= levels; ++level, parent = parent.parent_path()) {
      if (fs::exists(parent / name, absent)) {
        return parent / name;
      }
    }
  }
  return std::nullopt;
}

// The names in these lists hold no separators or quotes, so any of those ends a word.
std::vector<std::string> words_in_row(std::string row) {
  std::ranges::replace_if(
      row, [](char c) { return std::string_view(",;|\t\"'").find(c) != std::string_view::npos; }, ' ');
  std::vector<std::string> words = split(row, ' ');
  std::erase(words, "");
  return words;
}

std::vector<std::string> rows_of(const fs::path& list) {
  try {
    return read_typed_lines(formats::InputFile(list).path(), kLargestLabelFileBytes);
  } catch (const UsageError& fault) {
    throw RunError(formatted("cannot read the labels in '{}': {}", list.string(), fault.what()));
  }
}

// An image's class is the word after its name, or the first if its name comes last. Rows that name none of
// the images are passed over.
std::vector<std::string> classes_in_list(const fs::path& list, const std::vector<std::string>& images) {
  std::unordered_map<std::string, std::string> class_of;
  for (const std::string& image : images) {
    class_of[stem_of(image)];
  }
  int64_t line = 0;
  for (const std::string& row : rows_of(list)) {
    ++line;
    const std::vector<std::string> words = words_in_row(row);
    const auto image = std::ranges::find_if(
        words, [&](const std::string& word) { return class_of.contains(stem_of(word)); });
    if (image == words.end() || words.size() < 2) {
      continue;
    }
    const std::string& name = image + 1 == words.end() ? words.front() : image[1];
    std::string& known = class_of[stem_of(*image)];
    if (!known.empty() && known != name) {
      throw RunError(formatted("'{}', line {}: {} has both the classes {} and {}. Keep one.", list.string(),
                               line, *image, known, name));
    }
    known = name;
  }
  std::vector<std::string> classes;
  classes.reserve(images.size());
  for (const std::string& image : images) {
    if (classes.emplace_back(class_of[stem_of(image)]).empty()) {
      throw RunError(
          formatted("'{}' gives no class for the image '{}'. Add a row with its name and then its class, or "
                    "remove the image.",
                    list.string(), image));
    }
  }
  return classes;
}

// PASCAL VOC's XML, as ImageNet writes it: all objects of an image have its class.
std::string class_in_annotation(const fs::path& annotation) {
  constexpr std::string_view kName = "<name>";
  const formats::InputFile file(annotation);
  const std::string text = file.read_start(kLargestLabelFileBytes);
  const size_t start = text.find(kName, text.find("<object>"));
  const size_t end = text.find("</name>", start);
  const std::string_view name =
      end == std::string::npos
          ? ""
          : trim(std::string_view(text).substr(start + kName.size(), end - start - kName.size()));
  if (name.empty()) {
    throw RunError(
        formatted("'{}' names no object. Copy it again, or remove its image.", annotation.string()));
  }
  return std::string(name);
}

// The classes of validation images that lie loose in `folder`, in the order of `images`, which are file
// names. They come from Tiny ImageNet's val_annotations.txt, or from LOC_val_solution.csv or Annotations/ of
// Kaggle's ImageNet. Empty if there is none of those. Throws a RunError if it gives an image no class, or
// two.
std::vector<std::string> classes_of_loose_images(const fs::path& folder,
                                                 const std::vector<std::string>& images) {
  if (const std::optional<fs::path> list = find_above(folder, "val_annotations.txt", 2)) {
    return classes_in_list(*list, images);
  }
  if (const std::optional<fs::path> list = find_above(folder, "LOC_val_solution.csv", 4)) {
    return classes_in_list(*list, images);
  }
  std::vector<std::string> classes;
  if (const std::optional<fs::path> annotations = find_above(folder, "Annotations/CLS-LOC/val", 3)) {
    classes.reserve(images.size());
    for (const std::string& image : images) {
      classes.push_back(class_in_annotation(*annotations / (stem_of(image) + ".xml")));
    }
  }
  return classes;
}

// By their numbers. Empty unless each name is a number of its own.
std::map<int64_t, std::string> numbered_classes(const std::vector<std::string>& names) {
  std::map<int64_t, std::string> numbered;
  for (const std::string& name : names) {
    const std::optional<int64_t> number = whole_number(name);
    if (!number || !numbered.emplace(*number, name).second) {
      return {};
    }
  }
  return numbered;
}

// A number is the class's place among ImageNet's, from 0, so a folder keeps its label when others are absent.
// Only 1 to N, or a set that reaches 1000, counts from 1. Larger numbers are no places, and are just sorted.
void assign_labels(const std::vector<std::string>& names, DataFiles& images) {
  const std::map<int64_t, std::string> numbered = numbered_classes(names);
  if (numbered.empty()) {
    images.classes = names;
    return;
  }
  const int64_t places = datasets().front().classes - 1;
  const int64_t first = numbered.begin()->first;
  const int64_t last = numbered.rbegin()->first;
  const bool from_one = first > 0 && (last == std::ssize(numbered) || last == places);
  const bool are_places = last < places || from_one;
  for (const auto& [number, name] : numbered) {
    if (are_places) {
      images.classes.resize(from_one ? number - 1 : number);
    }
    images.classes.push_back(name);
  }
  if (are_places && first > 0) {
    images.notes.push_back(
        formatted("the classes in '{}' are taken to count from {}, so {} has the label {}, or one less where "
                  "labels count from 0.{}",
                  images.folder.string(), from_one ? 1 : 0, first, from_one ? first : first + 1,
                  from_one ? " If they count from 0, add an empty folder named 0." : ""));
  }
}

// Lists the images of one split.
class ImageLister {
 public:
  // `training` has the folders that number the classes, so that a split that lacks some has the same labels.
  ImageLister(const fs::path& split_folder, const std::optional<fs::path>& training)
      : training_(training),
        names_(training ? subfolders_of(*training) : std::vector<std::string>()),
        images_{.layout = Layout::kClassFolders,
                .folder = split_folder == training ? split_folder : unwrap_split(split_folder, names_)} {
    for (const FolderEntry& entry : list_folder(images_.folder)) {
      if (entry.is_folder) {
        folders_.push_back(entry.name);
      } else if (is_image(images_.folder / entry.name)) {
        loose_.push_back(entry.name);
      } else if (entry.name.ends_with(".tar")) {
        archives_.push_back(entry.name);
      }
    }
  }

  // A test split often has its images loose, or all in one folder such as "unknown".
  bool has_known_classes() const {
    return names_.empty() ? folders_.size() > 1
                          : std::ranges::find_first_of(folders_, names_) != folders_.end();
  }

  std::optional<DataFiles> list(SplitRole role) && {
    const std::vector<std::string> loose_classes =
        role == SplitRole::kValidation && !loose_.empty() && loose_.size() >= folders_.size()
            ? classes_of_loose_images(images_.folder, loose_)
            : std::vector<std::string>();
    if (names_.empty()) {
      std::set<std::string> all(folders_.begin(), folders_.end());
      all.insert(loose_classes.begin(), loose_classes.end());
      names_.assign(all.begin(), all.end());
    }
    assign_labels(names_, images_);
    for (size_t i = 0; i < images_.classes.size(); ++i) {
      labels_[images_.classes[i]] = static_cast<int64_t>(i) + 1;
    }
    for (const std::string& name : folders_) {
      add_class(name);
    }
    for (size_t i = 0; i < loose_classes.size(); ++i) {
      images_.files.push_back({.name = loose_[i], .label = label_of(loose_classes[i], loose_[i])});
    }
    if (loose_classes.empty() && !loose_.empty()) {
      leave_out_loose_images(role);
    }
    if (images_.files.empty()) {
      return std::nullopt;
    }
    report_packed_classes();
    return std::move(images_);
  }

 private:
  int64_t label_of(const std::string& name, const fs::path& image) const {
    const auto known = labels_.find(name);
    if (known == labels_.end()) {
      throw RunError(
          formatted("the class '{}' of '{}' has no folder in '{}'. Give both splits the same classes.", name,
                    (images_.folder / image).string(), training_.value().string()));
    }
    return known->second;
  }

  void add_class(const std::string& name) {
    const size_t first = images_.files.size();
    add_images(name, 1);
    if (first < images_.files.size()) {
      const int64_t label = label_of(name, images_.files[first].name);
      for (DataFile& file : std::span(images_.files).subspan(first)) {
        file.label = label;
      }
    }
  }

  void add_images(const fs::path& subfolder, int depth) {
    if (depth > kMaxFolderDepth) {
      throw RunError(formatted("'{}' is more than {} folders deep. Look for a symbolic link that loops.",
                               (images_.folder / subfolder).string(), kMaxFolderDepth));
    }
    std::vector<std::string> inner;  // those with images
    for (const FolderEntry& entry : list_folder(images_.folder / subfolder)) {
      const fs::path name = subfolder / entry.name;
      if (const size_t before = images_.files.size(); entry.is_folder) {
        add_images(name, depth + 1);
        if (images_.files.size() > before) {
          inner.push_back(entry.name);
        }
      } else if (is_image(images_.folder / name)) {
        images_.files.push_back({.name = name.string()});
      }
    }
    refuse_data_set_as_class(subfolder, inner);
  }

  // With a path that is too high, whole splits or data sets would pass for single classes.
  void refuse_data_set_as_class(const fs::path& subfolder, const std::vector<std::string>& inner) const {
    const auto is_split = [](const std::string& name) {
      const std::optional<SplitName> split = parse_split_name(name);
      return split && split->plain;
    };
    const auto is_class = [&](const std::string& name) {
      return !whole_number(name) && labels_.contains(name);
    };
    const std::optional<SplitName> own =
        inner.size() > 1 ? parse_split_name(subfolder.string()) : std::nullopt;
    if (std::ranges::any_of(inner, is_split) || has_split_pair(inner) ||
        std::ranges::count_if(inner, is_class) > 1 || (own && own->plain && !own->everyday)) {
      throw RunError(
          formatted("'{}' looks like a data set of its own, not like a class, since it holds {}. "
                    "Give that path instead, or move the splits above the classes.",
                    (images_.folder / subfolder).string(), some_of(inner)));
    }
  }

  void leave_out_loose_images(SplitRole role) {
    const std::string folder = images_.folder.string();
    if (images_.files.empty()) {
      throw RunError(
          formatted("the images in '{}' lie in no class folders, so they have no labels. Give each class a "
                    "folder of its own{}.",
                    folder,
                    role == SplitRole::kValidation
                        ? ", or put LOC_val_solution.csv or val_annotations.txt beside them. To use only the "
                          "training images, give the path of their split"
                        : ""));
    }
    (loose_.size() > folders_.size() ? images_.faults : images_.notes)
        .push_back(formatted("in '{}', these images lie in no class folder, and are left out: {}.", folder,
                             some_of(loose_)));
  }

  // ImageNet's training archive holds a tar for each class.
  void report_packed_classes() {
    std::erase_if(archives_, [&](const std::string& name) {
      return labels_.contains(fs::path(name).stem().string()) || !name.starts_with('n') ||
             !whole_number(fs::path(name).stem().string().substr(1));
    });
    if (!archives_.empty()) {
      images_.faults.push_back(
          formatted("in '{}', these classes are still packed, so they are left out and the others' labels "
                    "shift: {}. Unpack each into a folder of its name.",
                    images_.folder.string(), some_of(archives_)));
    }
  }

  std::optional<fs::path> training_;
  std::vector<std::string> names_;  // of the classes, sorted by their bytes
  DataFiles images_;
  std::vector<std::string> folders_;
  std::vector<std::string> loose_;  // images in no class folder
  std::vector<std::string> archives_;
  std::map<std::string, int64_t> labels_;
};

// Splits under names that are not known show in that each has the same classes.
void refuse_unnamed_splits(const fs::path& root, const std::vector<std::string>& folders) {
  constexpr size_t kMostSplits = 4;
  if (folders.size() < 2 || subfolders_of(root).size() > kMostSplits) {
    return;
  }
  const std::vector<std::string> inner = subfolders_of(root / folders.front());
  const auto holds_images = [&](const std::string& name) {
    return find_file_below(root / folders.front() / name, is_image).has_value();
  };
  const auto is_alike = [&](const std::string& name) { return subfolders_of(root / name) == inner; };
  if (std::ranges::any_of(std::span(folders).subspan(1), is_alike) &&
      std::ranges::count_if(inner, holds_images) > 1) {
    throw RunError(
        formatted("in '{}', {} have the same subfolders ({}), so they may be splits and not classes. If they "
                  "are splits, "
                  "name them train and val. If they are classes, move them into a folder named train.",
                  root.string(), some_of(folders), some_of(inner)));
  }
}

bool has_one_class(const DataFiles& images) {
  return images.files.front().label == images.files.back().label;
}

std::optional<DataFiles> list_unsplit(const fs::path& root, const SplitLevel& level) {
  if (level.others.empty()) {
    refuse_other_formats(root, true);
  }
  refuse_unnamed_splits(root, level.others);
  std::optional<DataFiles> images = ImageLister(root, root).list(SplitRole::kTraining);
  if (!images || has_one_class(*images)) {  // a folder of illustrations must not pass for the data set
    refuse_other_formats(root, !images);
  }
  return images;
}

std::optional<DataFiles> list_held_out(const SplitLevel& level, const std::optional<fs::path>& training,
                                       std::vector<std::string>& notes) {
  if (const std::optional<fs::path> validation = level.folder_of(SplitRole::kValidation, notes)) {
    return ImageLister(*validation, training).list(SplitRole::kValidation);
  }
  for (const SplitFolder& test : level.splits) {
    if (test.name.role != SplitRole::kTest) {
      continue;
    }
    if (ImageLister lister(test.path, training); lister.has_known_classes()) {
      notes.push_back(
          formatted("there is no validation split, so '{}' stands in for it.", test.path.string()));
      return std::move(lister).list(SplitRole::kTest);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<DataFiles> find_class_folders(const fs::path& root, Split split) {
  const SplitLevel level = find_splits(root);
  std::vector<std::string> notes;
  std::optional<fs::path> training = level.folder_of(SplitRole::kTraining, notes);
  if (training) {
    training = unwrap_split(*training);
  }
  std::optional<DataFiles> images;
  if (split == Split::kValidation) {
    notes.clear();
    images = list_held_out(level, training, notes);
  } else if (level.splits.empty()) {
    images = list_unsplit(root, level);
  } else if (training) {
    images = ImageLister(*training, training).list(SplitRole::kTraining);
    for (const std::string& other : level.others) {
      notes.push_back(formatted("'{}' is not named like a split, and is left out.", (root / other).string()));
    }
  }
  if (images && split == Split::kTraining && has_one_class(*images)) {
    notes.push_back(formatted("all images in '{}' are of one class, '{}', so there is nothing to learn.",
                              images->folder.string(), images->classes[images->files.front().label - 1]));
  }
  if (images) {
    images->notes.insert(images->notes.end(), notes.begin(), notes.end());
  }
  return images;
}

std::optional<DataFiles> find_held_out_class_folders(const fs::path& root, bool trained_elsewhere) {
  const std::optional<SplitName> own = parse_split_name(fs::canonical(root).filename().string());
  const bool held_out =
      own ? own->role != SplitRole::kTraining : !numbered_classes(subfolders_of(root)).empty();
  if (!(held_out || trained_elsewhere) || !find_splits(root).splits.empty()) {
    return std::nullopt;
  }
  std::optional<DataFiles> images = ImageLister(root, std::nullopt).list(SplitRole::kValidation);
  if (images && !own) {
    images->notes.push_back(
        formatted("'{}' has no splits, so all of its images are evaluated.", root.string()));
  }
  return images;
}

std::vector<std::string> class_folder_names(const fs::path& root) {
  const SplitLevel level = find_splits(root);
  const auto first =
      std::ranges::min_element(level.splits, {}, [](const SplitFolder& each) { return each.name.role; });
  return subfolders_of(first == level.splits.end() ? root : unwrap_split(first->path));
}

void explain_missing_class_folders(const fs::path& root, Split split) {
  const SplitLevel level = find_splits(root);
  if (level.splits.empty() && level.others.empty()) {
    refuse_other_formats(root, true);
  }
  for (const std::string& name : subfolders_of(root)) {
    const std::optional<SplitName> named = parse_split_name(name);
    if (named && named->plain && (named->role == SplitRole::kTraining) == (split == Split::kTraining)) {
      refuse_other_formats(root / name, true);
    }
  }
  if (split == Split::kTraining && !level.splits.empty() && !level.others.empty()) {
    throw RunError(
        formatted("'{}' is named like a split, but there is no train split beside it, only {}. Move the "
                  "classes to train on "
                  "into '{}'.",
                  level.splits.front().path.string(), some_of(level.others), (root / "train").string()));
  }
}

}  // namespace cnnbench::input
