#pragma once

#include <optional>
#include <string>

#include "cli/flag_values.h"
#include "models/model.h"
#include "training/step_graph.h"

namespace cnnbench {

struct PrecisionChoice {
  std::string name;                 // what will run: "fp32", "bf16" or "fp16"
  std::optional<std::string> note;  // what --use_fp16 has come to mean
};

// Throws a UsageError if the device has no arithmetic for --precision. A dry run takes bf16 for granted.
PrecisionChoice chosen_precision(const FlagValues& flags, bool on_gpu);

int64_t batches_per_step(const FlagValues& flags);

StepConfig step_config(const FlagValues& flags, const Model& model, int64_t batch_size,
                       const std::string& precision);

}  // namespace cnnbench
