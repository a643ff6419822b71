#include "input/tools/convert.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/progress_bar.h"
#include "base/resources.h"
#include "base/text.h"
#include "formats/example.h"
#include "formats/record.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"
#include "input/layouts/splits.h"
#include "input/preprocess.h"
#include "input/record_stream.h"

namespace cnnbench::input {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";  // holds the name of its owner's host

// Returns an errno value, or 0. Unlike rename(), link() fails if the new name is taken.
int move_without_replacing(const fs::path& from, const fs::path& to) {
  if (link(from.c_str(), to.c_str()) == 0) {
    return 0;
  }
  if (struct stat taken{}; lstat(to.c_str(), &taken) == 0) {
    return EEXIST;
  }
  return rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;  // the file system has no hard links
}

}  // namespace

Staging::Staging(fs::path target) : target_(std::move(target)), path_(target_ / ".unfinished") {
  std::error_code error;
  if (fs::create_directories(path_, error); error) {
    fail(error.value());
  }
  const FileLock& lock = lock_.emplace(path_ / kLockFile);
  if (lock.open_error() != 0) {
    fail(lock.open_error());
  }
  // A file without links has just been removed by its owner, and locking it excludes nobody.
  if (struct stat file{}; lock.busy() || (fstat(lock.descriptor(), &file) == 0 && file.st_nlink == 0)) {
    throw RunError(formatted("another conversion is writing to '{}'. Choose another folder for the shards.",
                             target_.string()));
  }
  const std::string host = host_name();
  // Some network file systems have no locks, or ones that other hosts do not see.
  if (const std::string owner = read_file_if_present(path_ / kLockFile).value_or("");
      !owner.empty() && (!lock.held() || owner != host)) {
    throw RunError(
        formatted("a conversion on the host '{}' has begun to write to '{}'. If it has stopped, remove '{}'.",
                  owner, target_.string(), path_.string()));
  }
  if (pwrite(lock.descriptor(), host.data(), host.size(), 0) < 0) {
    fail(errno);
  }
  for (const FolderEntry& entry : list_folder(path_)) {
    if (is_shard_name(entry.name) || entry.name == kLabelsFile) {
      unlink((path_ / entry.name).c_str());
    }
  }
}

Staging::~Staging() {
  for (const std::string& name : names_) {
    unlink((path_ / name).c_str());
  }
  unlink((path_ / kLockFile).c_str());
  lock_.reset();  // NFS keeps an open file in its folder
  rmdir(path_.c_str());
}

fs::path Staging::add(const std::string& name) { return path_ / names_.emplace_back(name); }

void Staging::publish() const {
  for (size_t done = 0; done < names_.size(); ++done) {
    if (const int code = move_without_replacing(path_ / names_[done], target_ / names_[done]); code != 0) {
      for (const std::string& name : std::span(names_).first(done)) {
        unlink((target_ / name).c_str());
      }
      throw RunError(
          formatted("cannot move '{}' into '{}': {}. Convert again, into a folder that nothing else changes.",
                    (path_ / names_[done]).string(), target_.string(), describe_errno(code)));
    }
  }
}

void Staging::fail(int code) const {
  throw RunError(formatted("cannot write to '{}': {}. Choose another folder for the shards.",
                           target_.string(), describe_errno(code)));
}

namespace {

constexpr int64_t kImagesPerShard = 1250;
constexpr int64_t kImagesPerThread = 8;  // converted between two writes

std::string convert_image(const DataFiles& images, const DataFile& file) {
  formats::Record record = images.open(file)->next().value();
  formats::ExampleWriter example;
  use_record(record, images, {.classes = std::ssize(images.classes) + 1}, [&](const LabelledImage& image) {
    const ImageSize size = image.decode().size;
    example.add_string(kImageFeature, image.encoded);
    example.add_integer(kLabelFeature, image.label);
    example.add_string(kClassNameFeature, images.classes[image.label - 1]);
    example.add_string("image/filename", file.name);
    example.add_integer("image/height", size.height);
    example.add_integer("image/width", size.width);
  });
  const std::string bytes = example.bytes();
  if (std::ssize(bytes) > formats::kMaxRecordBytes) {
    throw record.place.error("with its label, it is over the limit for a record", "Store a smaller image.");
  }
  return formats::frame_record(bytes);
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
  if (has_masked_images(config.source)) {
    throw RunError(formatted(
        "'{}' holds images with masks, which shards cannot hold. Give the folder as --data_dir as it is.",
        config.source.string()));
  }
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

}  // namespace cnnbench::input
