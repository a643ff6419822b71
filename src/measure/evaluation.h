#pragma once

#include <cstdint>

namespace cnnbench {

// How one set of weights did on the validation images.
struct Evaluation {
  int64_t global_step = 0;
  int64_t examples = 0;  // at least 1
  int64_t top_1_hits = 0;
  int64_t top_5_hits = 0;
  double seconds = 0;
  // From this run's first step to the end of this evaluation, with all that happened in between.
  double elapsed_seconds = 0;
  bool ignores_images = false;  // all had the same logits: the network is dead, whatever it scores

  double top_1() const { return static_cast<double>(top_1_hits) / static_cast<double>(examples); }
  double top_5() const { return static_cast<double>(top_5_hits) / static_cast<double>(examples); }
  double examples_per_second() const { return static_cast<double>(examples) / seconds; }
};

}  // namespace cnnbench
