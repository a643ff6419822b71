#include "input/tools/convert.h"

#include <algorithm>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "base/progress_bar.h"
#include "formats/example.h"
#include "formats/tfrecord.h"
#include "input/labelled_image.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"
#include "input/shuffle.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kImagesPerShard = 1250;
constexpr int64_t kImagesPerThread = 8;  // converted between two writes

// A hidden folder in the target. Shards wait there until all are whole, because a part of them would pass for
// a smaller data set.
class Staging {
 public:
  explicit Staging(fs::path target) : target_(std::move(target)), path_(target_ / ".unfinished") {
    std::error_code error;
    fs::remove_all(path_, error);  // what a killed conversion has left
    if (fs::create_directories(path_, error); error) {
      fail(error);
    }
  }
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const fs::path& path() const { return path_; }

  void publish() const {
    for (const FolderEntry& entry : list_folder(path_)) {
      std::error_code error;
      if (fs::rename(path_ / entry.name, target_ / entry.name, error); error) {
        fail(error);
      }
    }
  }

 private:
  [[noreturn]] void fail(const std::error_code& error) const {
    throw RunError(formatted("cannot write to '{}': {}. Choose another folder for the shards.",
                             target_.string(), error.message()));
  }

  fs::path target_;
  fs::path path_;
};

std::string convert_image(const DataFiles& images, const DataFile& file) {
  Record record = images.open(file)->next().value();
  ExampleWriter example;
  use_record(record, images.layout, std::ssize(images.classes) + 1, [&](const LabelledImage& image) {
    const ImageSize size = image.decode().size;
    example.add_string(kImageFeature, image.encoded);
    example.add_integer(kLabelFeature, image.label);
    example.add_string("image/class/text", images.classes[image.label - 1]);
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

ConvertedSplit convert_split(DataFiles images, Split split, const ConvertConfig& config,
                             const fs::path& folder, ThreadPool& pool) {
  const int64_t count = std::ssize(images.files);
  ConvertedSplit done{
      .split = split,
      .classes = std::ssize(images.classes),
      .shards = config.shards > 0 ? std::min(config.shards, count) : divide_up(count, kImagesPerShard)};
  if (split == Split::kTraining) {  // the shuffle buffer is too small to mix shards of one class each
    Random random(config.seed);
    shuffle(images.files, random);
  }
  ProgressBar progress(formatted("Converting {}", name_of(split)));
  for (int64_t shard = 0; shard < done.shards; ++shard) {
    AtomicFile file(folder / formatted("{}-{:05}-of-{:05}", name_of(split), shard, done.shards));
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

void require_free(const fs::path& target, const std::string& labels) {
  if (!is_folder(target)) {
    return;
  }
  if (find_shards(target, Split::kTraining) || find_shards(target, Split::kValidation)) {
    throw RunError(
        formatted("'{}' already holds shards, which would mix with the new ones. Remove them, or "
                  "choose another folder.",
                  target.string()));
  }
  if (read_file_if_present(target / "labels.txt").value_or(labels) != labels) {
    throw RunError(formatted("'{}' already holds another labels.txt. Remove it, or choose another folder.",
                             target.string()));
  }
}

}  // namespace

std::vector<ConvertedSplit> convert_images(const ConvertConfig& config, ThreadPool& pool) {
  std::vector<std::pair<Split, DataFiles>> splits;
  for (const Split split : {Split::kTraining, Split::kValidation}) {
    if (std::optional<DataFiles> images = find_class_folders(config.source, split)) {
      splits.emplace_back(split, std::move(*images));
    }
  }
  if (splits.empty()) {
    throw RunError(
        formatted("'{}' holds no images in CLASS/ or train/CLASS/. Give each class a folder of its own.",
                  config.source.string()));
  }
  const std::string labels = format_labels(splits.front().second.classes);
  require_free(config.target, labels);

  const Staging staging(config.target);
  write_file(staging.path() / "labels.txt", labels);
  std::vector<ConvertedSplit> converted;
  converted.reserve(splits.size());
  for (auto& [split, images] : splits) {
    converted.push_back(convert_split(std::move(images), split, config, staging.path(), pool));
  }
  staging.publish();
  return converted;
}

}  // namespace cnnbench
