#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "measure/run_setup.h"
#include "measure/timing_loop.h"
#include "measure/warning.h"
#include "training/self_check.h"

namespace cnnbench {

struct EngineFacts {
  std::string description;
  std::vector<std::string> passes;
  int threads = 0;
};

// All that is known of a finished run. Every report is made from this alone.
struct Result {
  RunSetup setup;
  EngineFacts engine;
  std::string cpu_name;
  std::optional<SelfCheck> self_check;  // empty for the reference engine, which is the standard itself
  double flops_per_step = 0;            // of one replica, counted as direct convolution
  Timings timings;
  int64_t peak_memory_bytes = 0;
  std::vector<Warning> warnings;

  double steps_per_second() const {
    return static_cast<double>(timings.step_seconds.size()) / timings.seconds;
  }
  double images_per_second() const {
    return steps_per_second() * static_cast<double>(setup.global_batch_size);
  }
  double gigaflops_per_second() const {
    return images_per_second() * flops_per_step / static_cast<double>(setup.batch_size) / 1e9;
  }
};

}  // namespace cnnbench
