#include "run/saved_weights.h"

#include "base/error.h"
#include "base/text.h"
#include "training/checkpoint.h"
#include "training/train_folder.h"
#include "training/weights.h"

namespace cnnbench::run {
namespace {

namespace fs = std::filesystem;

std::optional<formats::BundleReader> open_newest_checkpoint(const fs::path& folder) {
  const auto newest = [&] { return folder.empty() ? std::nullopt : training::find_checkpoint(folder); };
  try {
    return std::optional<formats::BundleReader>(newest());
  } catch (const RunError&) {
    // A trainer may have replaced it between our reading the list and opening the files.
    return std::optional<formats::BundleReader>(newest());
  }
}

std::optional<formats::BundleReader> open_pretrained(const fs::path& folder) {
  std::optional<formats::BundleReader> checkpoint = open_newest_checkpoint(folder);
  if (!checkpoint && !folder.empty()) {
    throw RunError(
        formatted("--pretrain_dir='{}' holds no checkpoint to start from. Give a folder with a file named "
                  "'checkpoint', or one checkpoint's prefix. The folder for new checkpoints is --train_dir.",
                  folder.string()));
  }
  return checkpoint;
}

}  // namespace

int64_t SavedWeights::global_step() const {
  return source == Source::kTrainDir && checkpoint ? training::checkpoint_step(*checkpoint) : 0;
}

SavedWeights open_saved_weights(const CheckpointConfig& folders, const fs::path& weights_file) {
  SavedWeights saved{.source = SavedWeights::Source::kTrainDir,
                     .checkpoint = open_newest_checkpoint(folders.train_dir)};
  if (!saved.checkpoint) {
    saved = {.source = SavedWeights::Source::kPretrainDir,
             .checkpoint = open_pretrained(folders.pretrain_dir)};
  }
  if (saved.checkpoint) {
    saved.path = saved.checkpoint->prefix();
    saved.record = training::checkpoint_record(*saved.checkpoint);
    return saved;
  }
  if (weights_file.empty()) {
    return {};
  }
  return {.source = SavedWeights::Source::kWeightsFile,
          .path = weights_file,
          .record = training::weights_file_record(weights_file)};
}

SavedWeights open_saved_weights(const RunConfig& config, bool is_chief) {
  SavedWeights saved = open_saved_weights(config.watch.checkpoints, config.initial_weights);
  if (is_chief && saved.source == SavedWeights::Source::kNone && config.model.imported &&
      config.setup.mode == measure::Mode::kEvaluation && config.watch.checkpoints.train_dir.empty()) {
    return {.source = SavedWeights::Source::kModelFile, .path = config.model.name};
  }
  return saved;
}

std::optional<training::WeightsRecord> peek_at_record(const CheckpointConfig& folders,
                                                      const fs::path& weights_file) {
  try {
    return open_saved_weights(folders, weights_file).record;
  } catch (const RunError&) {
    return std::nullopt;
  }
}

}  // namespace cnnbench::run
