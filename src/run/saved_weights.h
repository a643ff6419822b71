#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "formats/tensor_bundle.h"
#include "run/run_config.h"
#include "training/weights_record.h"

namespace cnnbench::run {

// The weights that a run starts from. Only the chief has any.
struct SavedWeights {
  enum class Source : uint8_t { kNone, kTrainDir, kPretrainDir, kWeightsFile, kModelFile };

  Source source = Source::kNone;
  std::filesystem::path path;                       // of the file, or the checkpoint's prefix
  std::optional<formats::BundleReader> checkpoint;  // keeps its files open
  std::optional<training::WeightsRecord> record;

  // Only a training's own folder resumes it. Any other weights start a new one.
  int64_t global_step() const;
};

// The newest checkpoint of --train_dir, or else of --pretrain_dir, or else --load_weights. In that order, the
// command that started a training also resumes it.
SavedWeights open_saved_weights(const CheckpointConfig& folders, const std::filesystem::path& weights_file);

// The same for a run. If it names no weights to evaluate, they are those of its ONNX file.
SavedWeights open_saved_weights(const RunConfig& config, bool is_chief);

// Their record, for what must be decided before the run can report faults. Nothing if there is any fault.
std::optional<training::WeightsRecord> peek_at_record(const CheckpointConfig& folders,
                                                      const std::filesystem::path& weights_file);

}  // namespace cnnbench::run
