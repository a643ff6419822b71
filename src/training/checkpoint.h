#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensor_bundle.h"
#include "training/replica.h"
#include "training/weights_record.h"

namespace cnnbench::training {

// A replica's whole state, under the names that tf_cnn_benchmarks gives it.

// A variable's name there, as in "v0/cg/conv0/biases". The first level depends on --variable_update.
std::string checkpoint_name(const std::string& variable, std::string_view variable_update);

// `towers` are the replicas with weights of their own: one, unless they are independent.
void save_checkpoint(const std::vector<Replica*>& towers, const std::filesystem::path& prefix,
                     std::string_view variable_update, const std::optional<WeightsRecord>& record = {});

// Those of tf_cnn_benchmarks and of cnnbench's first release have none.
std::optional<WeightsRecord> checkpoint_record(const formats::BundleReader& checkpoint);

// The steps that it has been trained for.
int64_t checkpoint_step(const formats::BundleReader& checkpoint);

struct RestoredState {
  engines::WeightSource weights;  // refers to the graph and the checkpoint
  LossScaler scaler;
  std::optional<std::string> note;  // on what did not match, but does no harm
};

// Takes a checkpoint of any --variable_update; of independent replicas, that of `tower`, or else the first. A
// weight that is missing or misshapen, or that the model lacks, is a RunError.
RestoredState restore_checkpoint(const StepGraph& step, const formats::BundleReader& checkpoint,
                                 int tower = 0);

}  // namespace cnnbench::training
