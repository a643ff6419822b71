#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "input/batch.h"
#include "input/data_files.h"
#include "input/pipeline_options.h"
#include "measure/run_setup.h"

namespace cnnbench {

// The options of the pipeline matter only for kFiles.
struct InputConfig : PipelineOptions {
  InputKind kind = InputKind::kSynthetic;
  std::filesystem::path path;  // the folder of kFiles, or the batch file of kReplayed
  // Listing a million images takes seconds, so it is done once. A null split is listed when it is needed.
  std::shared_ptr<const DataFiles> training_files;
  std::shared_ptr<const DataFiles> validation_files;

  // Throws a RunError if kFiles has no such split.
  std::shared_ptr<const DataFiles> files(Split split) const;
};

// A source that has yet to be opened, so that its cost can be asked for any batch size first.
struct InputChoice {
  std::function<int64_t(const BatchShape&)> bytes_needed;
  std::function<std::unique_ptr<BatchSource>(const BatchShape&)> open;
};

// Lists the files, if there are to be any, and throws a RunError if the split has none. Synthetic and
// replayed input is the same for both splits, and never ends a pass.
InputChoice choose_input(const InputConfig& config, uint64_t seed, Split split = Split::kTraining);

// Element i names label i + 1, and is empty if no class has that label. No elements if the input names no
// classes.
std::vector<std::string> class_names(const InputConfig& config, Split split);

}  // namespace cnnbench
