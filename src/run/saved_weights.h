#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "formats/tensor_bundle.h"
#include "report/console.h"
#include "run/job.h"
#include "run/run_config.h"
#include "training/weights_record.h"

namespace cnnbench {

// The weights that a run starts from. Only the chief has any.
struct SavedWeights {
  enum class Source : uint8_t { kNone, kTrainDir, kPretrainDir, kWeightsFile };

  Source source = Source::kNone;
  std::filesystem::path path;              // of the file, or the checkpoint's prefix
  std::optional<BundleReader> checkpoint;  // keeps its files open
  std::optional<WeightsRecord> record;
};

// The newest checkpoint of --train_dir, or else of --pretrain_dir, or else --load_weights. In that order, the
// command that started a training also resumes it.
SavedWeights open_saved_weights(const CheckpointConfig& folders, const std::filesystem::path& weights_file);

// Their record, for what must be decided before the run can report faults. Nothing if there is any fault.
std::optional<WeightsRecord> peek_at_record(const CheckpointConfig& folders,
                                            const std::filesystem::path& weights_file);

// The setup that the header shows, which is printed before the workers have met.
RunSetup announced_setup(const RunConfig& asked);

// `asked`, with the data format, preprocessing and class numbers that the chief's weights were trained with,
// wherever no flag gives them. A contradiction is a RunError if it would make an accuracy wrong or spoil the
// training in --train_dir, and otherwise gets a note. Every worker calls it.
RunConfig follow_record(const RunConfig& asked, const SavedWeights& saved, const Job& job,
                        const Console& console);

// Whether both compute the same logits and labels from the same weights and files.
bool sees_the_same(const RunConfig& first, const RunConfig& second);

// For the weights that this run saves.
std::optional<WeightsRecord> record_after_run(const RunConfig& config, const SavedWeights& saved);

}  // namespace cnnbench
