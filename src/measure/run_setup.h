#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "input/sources.h"

namespace cnnbench::measure {

enum class Mode : uint8_t { kTraining, kForwardOnly, kEvaluation, kTrainingAndEvaluation };

// What a run is, in the words of its header and its result file.
struct RunSetup {
  std::string model;
  std::string network_digest;  // see models/summary.h
  std::string dataset;
  input::InputKind input = input::InputKind::kSynthetic;
  Mode mode = Mode::kTraining;
  int64_t batch_size = 0;  // of one replica
  int64_t batches_per_step = 1;
  int64_t global_batch_size = 0;  // the examples of one step: all its batches, on all replicas
  int64_t warmup_steps = 0;
  bool warmup_was_rounded = false;  // up to a whole group of batches
  int64_t timed_steps = 0;
  double epochs = 0;                   // that the timed steps amount to
  int64_t training_examples = 0;       // in an epoch
  std::optional<double> target_top_1;  // the accuracy at which training stops
  std::vector<std::string> devices;
  std::string engine;
  std::string framework;          // behind that engine, as in "TensorFlow"; empty for our own
  std::string framework_version;  // empty in a dry run
  std::string data_format;
  std::string precision;
  std::string optimizer;
  std::string loss_type;
  std::string variable_update;
  int64_t seed = 0;
  std::vector<std::string> arguments;  // a command line that repeats the run, without flag files

  // Only the header shows these. Each one that is empty has no line.
  bool single_session = false;
  bool numa_bind = false;
  bool staged_variables = false;
  std::optional<int64_t> batches_per_group;
  std::optional<bool> synchronous;
  std::string rewriter_config;
  std::string all_reduce;
  std::string horovod_device;

  double epochs_in(int64_t training_steps) const {
    return static_cast<double>(training_steps) * static_cast<double>(global_batch_size) /
           static_cast<double>(training_examples);
  }
};

}  // namespace cnnbench::measure
