#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "input/batch.h"
#include "input/data_files.h"
#include "input/dataset.h"

namespace cnnbench::input {

enum class InputKind : uint8_t { kSynthetic, kFiles, kReplayed };

// The options of the pipeline matter only for kFiles.
struct InputConfig : PipelineOptions {
  InputKind kind = InputKind::kSynthetic;
  std::filesystem::path path;  // the folder of kFiles, or the batch file of kReplayed
  // Listing a million images takes seconds, so it is done once. A null split is listed when it is needed.
  std::shared_ptr<const DataFiles> training_files;
  std::shared_ptr<const DataFiles> validation_files;
  bool needs_masks = false;  // and not one label for each image

  // Throws a RunError if kFiles has no such split, or one with the other kind of labels.
  std::shared_ptr<const DataFiles> files(Split split) const;
};

// Element i names label i + 1, and is empty if no class has that label. No elements if the input names no
// classes.
std::vector<std::string> class_names(const InputConfig& config, Split split);

// A source that has yet to be opened, so that its memory can be asked for any batch size first.
struct InputChoice {
  std::function<int64_t(int64_t examples)> bytes_needed;
  std::function<std::unique_ptr<BatchSource>(int64_t examples)> open;
};

// Yields each feed's Feed::noise.
std::unique_ptr<BatchSource> make_synthetic_source(std::vector<Feed> feeds, uint64_t seed);

// Yields the tensors of a safetensors file that have the feeds' names, unchanged at every step. The feeds
// span the rows of all workers, and the source yields those of `share`. Throws a RunError that names the file
// and the tensor if one is missing, has another type, or holds an id that is out of range.
std::unique_ptr<BatchSource> make_replay_source(std::span<const Feed> feeds,
                                                const std::filesystem::path& path, WorkerShare share = {});

}  // namespace cnnbench::input
