#include "input/layouts/image_labels.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <system_error>
#include <unordered_map>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "formats/input_file.h"
#include "input/layouts/listing.h"

namespace cnnbench {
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
    return read_typed_lines(InputFile(list).path(), kLargestLabelFileBytes);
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
  const InputFile file(annotation);
  const std::string text = file.read_string(0, std::min(file.size(), kLargestLabelFileBytes));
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

}  // namespace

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

}  // namespace cnnbench
