#pragma once

#include <optional>

#include "report/console.h"
#include "run/job.h"
#include "run/run_config.h"
#include "run/saved_weights.h"

namespace cnnbench::run {

// The setup that the header shows, which is printed before the workers have met.
measure::RunSetup announced_setup(const RunConfig& asked);

// `asked`, with the data format, preprocessing and class numbers that the chief's weights were trained with,
// wherever no flag gives them. A contradiction is a RunError if it would make an accuracy wrong or spoil the
// training in --train_dir, and otherwise gets a note. Every worker calls it.
RunConfig follow_record(const RunConfig& asked, const SavedWeights& saved, const Job& job,
                        const report::Console& console);

// Whether both compute the same logits and labels from the same weights and files.
bool sees_the_same(const RunConfig& first, const RunConfig& second);

// For the weights that this run saves.
std::optional<training::WeightsRecord> record_after_run(const RunConfig& config, const SavedWeights& saved);

}  // namespace cnnbench::run
