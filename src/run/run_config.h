#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "engines/registry.h"
#include "graph/rate_schedule.h"
#include "measure/run_setup.h"
#include "measure/warning.h"
#include "models/model.h"
#include "run/evaluation_config.h"
#include "run/input_choice.h"
#include "run/job_config.h"
#include "run/watch_config.h"
#include "training/step_graph.h"
#include "training/updates/update_rule.h"

namespace cnnbench {

struct DisplayConfig {
  int64_t every = 10;    // steps between step lines
  double smoothing = 0;  // see SpeedStatistics
  bool accuracy = false;
};

// An empty path is not written.
struct OutputFiles {
  std::filesystem::path weights;
  std::filesystem::path batch;
  std::filesystem::path result;
};

// Which flags the user gave, of those that otherwise follow what the loaded weights were trained with.
struct GivenSettings {
  bool data_format = false;
  bool input_preprocessor = false;
  bool ml_perf = false;
  bool resize_method = false;
};

struct RunConfig {
  RunSetup setup;
  Model model;
  StepConfig step;
  RateSchedule rate;
  std::filesystem::path initial_weights;  // empty: drawn from setup.seed
  InputConfig input;
  EngineConfig engine;
  int threads = 1;             // of all replicas together
  bool threads_given = false;  // otherwise workers on one machine divide them
  int replicas = 1;            // in this process
  std::vector<int> gpus;       // of each; empty on the CPU
  UpdateRule update;
  JobConfig job;
  EvaluationConfig evaluation;
  WatchConfig watch;
  DisplayConfig display;
  OutputFiles outputs;
  GivenSettings given;
  bool strict = false;            // whether a diverged or dead network fails the run
  std::vector<Warning> warnings;  // known beforehand, and already shown; the result repeats them

  // By which a step of all workers advances the global step: servers count each worker's update.
  int64_t updates_per_round() const { return update.kind == UpdateRule::Kind::kServers ? job.workers : 1; }
};

}  // namespace cnnbench
