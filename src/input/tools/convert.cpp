#include "input/tools/convert.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "base/progress_bar.h"
#include "formats/example.h"
#include "formats/tfrecord.h"
#include "input/labelled_image.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"
#include "input/layouts/splits.h"
#include "input/shuffle.h"
#include "input/tools/staging.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kImagesPerShard = 1250;
constexpr int64_t kImagesPerThread = 8;  // converted between two writes

std::string convert_image(const DataFiles& images, const DataFile& file) {
  Record record = images.open(file)->next().value();
  ExampleWriter example;
  use_record(record, images, std::ssize(images.classes) + 1, [&](const LabelledImage& image) {
    const ImageSize size = image.decode().size;
    example.add_string(kImageFeature, image.encoded);
    example.add_integer(kLabelFeature, image.label);
    example.add_string(kClassNameFeature, images.classes[image.label - 1]);
    example.add_string("image/filename", file.name);
    example.add_integer("image/height", size.height);
    example.add_integer("image/width", size.width);
  });
  const std::string bytes = example.bytes();
  if (std::ssize(bytes) > kMaxRecordBytes) {
    throw record.place.error("with its label, it is over the limit for a record", "Store a smaller image.");
  }
  return frame_record(bytes);
}

ConvertedSplit convert_split(DataFiles images, Split split, const ConvertConfig& config, Staging& staging,
                             ThreadPool& pool) {
  const int64_t count = std::ssize(images.files);
  ConvertedSplit done{
      .split = split,
      .classes = std::ssize(images.classes) - std::ranges::count(images.classes, ""),
      .shards = config.shards > 0 ? std::min(config.shards, count) : divide_up(count, kImagesPerShard)};
  if (split == Split::kTraining) {  // the shuffle buffer is too small to mix shards of one class each
    Random random(config.seed);
    shuffle(images.files, random);
  }
  ProgressBar progress(formatted("Converting {}", name_of(split)));
  for (int64_t shard = 0; shard < done.shards; ++shard) {
    AtomicFile file(staging.add(formatted("{}-{:05}-of-{:05}", name_of(split), shard, done.shards)));
    for (const int64_t end = even_part(count, done.shards, shard).end; done.images < end;) {
      std::vector<std::string> records(std::min(end - done.images, kImagesPerThread * pool.threads()));
      pool.run(std::ssize(records), [&](int64_t index, int /*thread*/) {
        records[index] = convert_image(images, images.files[done.images + index]);
      });
      for (const std::string& record : records) {
        file.write(std::as_bytes(std::span(record)));
        done.bytes += std::ssize(record);
      }
      done.images += std::ssize(records);
      progress.show(static_cast<double>(done.images) / count);
    }
    file.commit();
  }
  return done;
}

// Line n names the class with label n.
std::string format_labels(const std::vector<std::string>& classes) {
  std::string lines;
  for (std::string name : classes) {
    std::ranges::replace_if(name, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    lines += name + "\n";
  }
  return lines;
}

// Returns whether the target has these labels already.
bool require_free(const fs::path& target, const std::string& labels) {
  if (!is_folder(target)) {
    return false;
  }
  if (find_shards(target, Split::kTraining) || find_shards(target, Split::kValidation)) {
    throw RunError(
        formatted("'{}' already holds shards, which would mix with the new ones. Remove them, or "
                  "choose another folder.",
                  target.string()));
  }
  const std::optional<std::string> present = read_file_if_present(target / kLabelsFile);
  if (present.value_or(labels) != labels) {
    throw RunError(formatted("'{}' already holds another labels.txt. Remove it, or choose another folder.",
                             target.string()));
  }
  return present.has_value();
}

std::vector<std::pair<Split, DataFiles>> find_sources(const ConvertConfig& config) {
  const fs::path root = find_root(config.source);
  std::vector<std::pair<Split, DataFiles>> splits;
  for (const Split split : {Split::kTraining, Split::kValidation}) {
    if (std::optional<DataFiles> images = find_class_folders(root, split)) {
      std::ranges::for_each(images->notes, config.note);
      std::ranges::for_each(images->faults, config.note);
      splits.emplace_back(split, std::move(*images));
    } else if (split == Split::kTraining) {
      explain_missing_class_folders(root, split);
    }
  }
  if (splits.empty()) {
    throw RunError(
        formatted("'{}' holds no images in CLASS/ or train/CLASS/. Give each class a folder of its own.",
                  config.source.string()));
  }
  for (const SplitFolder& folder : find_splits(root).splits) {
    const auto is_inside = [&](const auto& source) {
      return (source.second.folder / "").string().starts_with((folder.path / "").string());
    };
    if (folder.name.role == SplitRole::kTest && std::ranges::none_of(splits, is_inside)) {
      config.note(formatted("the test split '{}' is not converted.", folder.path.string()));
    }
  }
  return splits;
}

}  // namespace

std::vector<ConvertedSplit> convert_images(const ConvertConfig& config, ThreadPool& pool) {
  std::vector<std::pair<Split, DataFiles>> splits = find_sources(config);
  const std::string labels = format_labels(splits.front().second.classes);
  require_free(config.target, labels);

  Staging staging(config.target);
  std::vector<ConvertedSplit> converted;
  converted.reserve(splits.size());
  for (auto& [split, images] : splits) {
    converted.push_back(convert_split(std::move(images), split, config, staging, pool));
  }
  if (!require_free(config.target, labels)) {  // hours may have passed
    write_file(staging.add(std::string(kLabelsFile)), labels);
  }
  staging.publish();
  return converted;
}

}  // namespace cnnbench
