#include "input/sources.h"

#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "input/layouts/layouts.h"

namespace cnnbench::input {
namespace {

class SyntheticSource : public BatchSource {
 public:
  SyntheticSource(std::vector<Feed> feeds, const Random& random) : feeds_(std::move(feeds)) {
    for (const Feed& feed : feeds_) {
      HostTensor& tensor = tensors_.emplace_back(feed.type);
      Random& own = randoms_.emplace_back(random.fork(feed.name));
      if (feed.type.element == ElementType::kFloat32) {
        own.fill_truncated_normal(tensor.values<float>(), feed.noise.mean, feed.noise.deviation);
      }
    }
  }

  Batch next() override {
    Batch batch{.examples = feeds_.front().type.shape[0]};
    for (size_t index = 0; index < feeds_.size(); ++index) {
      const Feed& feed = feeds_[index];
      const bool draws_ids = feed.type.element == ElementType::kInt32 && (first_ || !feed.noise.keeps_ids);
      if (draws_ids) {
        const int64_t ids = feed.noise.ids > 0 ? feed.noise.ids : feed.ids - feed.noise.first_id;
        for (int32_t& id : tensors_[index].values<int32_t>()) {
          id = static_cast<int32_t>(feed.noise.first_id + randoms_[index].below(ids));
        }
      }
      batch.feeds.push_back({.bytes = tensors_[index].bytes(), .changed = draws_ids || first_});
    }
    first_ = false;
    return batch;
  }

 private:
  std::vector<Feed> feeds_;
  std::vector<HostTensor> tensors_;
  std::vector<Random> randoms_;
  bool first_ = true;
};

class ReplaySource : public BatchSource {
 public:
  ReplaySource(std::vector<HostTensor> tensors, WorkerShare share)
      : tensors_(std::move(tensors)), share_(share) {}

  Batch next() override {
    Batch all{.examples = tensors_.front().type().shape[0]};
    for (const HostTensor& tensor : tensors_) {
      all.feeds.push_back({.bytes = tensor.bytes(), .changed = first_});
    }
    first_ = false;
    return all.part(share_.index, share_.count);
  }

 private:
  std::vector<HostTensor> tensors_;
  WorkerShare share_;
  bool first_ = true;
};

void require_valid_ids(const Feed& feed, std::span<const int32_t> ids, const std::filesystem::path& path) {
  const int32_t least = feed.may_ignore ? kIgnoredLabel : 0;
  for (size_t index = 0; index < ids.size(); ++index) {
    if (ids[index] < least || ids[index] >= feed.ids) {
      throw RunError(formatted(
          "tensor '{}' in '{}' holds {} at index {}, but its values must be {} to {}. Correct it, or check "
          "--data_name.",
          feed.name, path.string(), ids[index], index, least, feed.ids - 1));
    }
  }
}

}  // namespace

std::shared_ptr<const DataFiles> InputConfig::files(Split split) const {
  const std::shared_ptr<const DataFiles>& listed =
      split == Split::kTraining ? training_files : validation_files;
  if (needs_masks && !has_masked_images(path)) {
    refuse_missing_masks(path, split);
  }
  std::shared_ptr<const DataFiles> data =
      listed ? listed : std::make_shared<const DataFiles>(find_data_files(path, split));
  if (!needs_masks && data->layout == Layout::kMaskedImages) {
    throw RunError(
        formatted("'{}' holds images with masks, but this model gives one label to a whole image. Give a "
                  "--model for segmentation, or a folder of images for each class.",
                  path.string()));
  }
  return data;
}

std::vector<std::string> class_names(const InputConfig& config, Split split) {
  if (config.kind != InputKind::kFiles) {
    return {};
  }
  const std::shared_ptr<const DataFiles> files = config.files(split);
  return files->classes.empty() || config.class_names.empty() ? files->classes : config.class_names;
}

std::unique_ptr<BatchSource> make_synthetic_source(std::vector<Feed> feeds, uint64_t seed) {
  return std::make_unique<SyntheticSource>(std::move(feeds), Random(seed).fork("synthetic input"));
}

std::unique_ptr<BatchSource> make_replay_source(std::span<const Feed> feeds,
                                                const std::filesystem::path& path, WorkerShare share) {
  const formats::SafetensorsReader file(path);
  std::vector<HostTensor> tensors;
  for (const Feed& feed : feeds) {
    const HostTensor& tensor = tensors.emplace_back(file.read(feed.name, feed.type));
    if (feed.type.element == ElementType::kInt32) {
      require_valid_ids(feed, tensor.values<int32_t>(), path);
    }
  }
  return std::make_unique<ReplaySource>(std::move(tensors), share);
}

}  // namespace cnnbench::input
