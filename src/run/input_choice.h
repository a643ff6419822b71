#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "input/batch.h"
#include "input/pipeline_options.h"
#include "measure/run_setup.h"

namespace cnnbench {

// The options of the pipeline matter only for kFiles.
struct InputConfig : PipelineOptions {
  InputKind kind = InputKind::kSynthetic;
  std::filesystem::path path;  // the folder of kFiles, or the batch file of kReplayed
};

// A source that has yet to be opened, so that its cost can be asked for any batch size first.
struct InputChoice {
  std::function<int64_t(const BatchShape&)> bytes_needed;
  std::function<std::unique_ptr<BatchSource>(const BatchShape&)> open;
};

// Lists the files, if there are to be any, and throws a RunError if the split has none. Synthetic and
// replayed input is the same for both splits, and never ends a pass.
InputChoice choose_input(const InputConfig& config, uint64_t seed, Split split = Split::kTraining);

}  // namespace cnnbench
