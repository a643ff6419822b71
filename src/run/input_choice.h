#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "input/batch.h"
#include "measure/run_setup.h"

namespace cnnbench {

struct InputConfig {
  InputKind kind = InputKind::kSynthetic;
  std::filesystem::path path;  // the folder of kFiles, or the batch file of kReplayed
  int threads = 0;             // 0: the source chooses, here and below
  int cycle_length = 0;
};

// A source that has yet to be opened, so that its cost can be asked for any batch size first.
struct InputChoice {
  std::function<int64_t(const BatchShape&)> bytes_needed;
  std::function<std::unique_ptr<BatchSource>(const BatchShape&)> open;
};

InputChoice choose_input(const InputConfig& config, uint64_t seed);

}  // namespace cnnbench
