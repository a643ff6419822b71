#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engines/engine.h"
#include "measure/profile.h"

namespace cnnbench {

// Keeps each kernel's best time over several steps, since a neighbour can only ever add to it.
class KernelTally {
 public:
  void add(const KernelTime& kernel);
  void end_step(double seconds);

  // `flops` is the step's, for an engine that does not count them by kernel.
  Profile profile(Peaks peaks, double flops) const;

 private:
  struct Entry {
    std::string op;
    std::string layer;
    double flops = 0;
    double executed_flops = 0;
    int64_t bytes = 0;
    double seconds = 0;
  };

  std::vector<Entry> best_;
  std::vector<Entry> current_;
  int64_t steps_ = 0;
  double best_step_seconds_ = 0;
};

}  // namespace cnnbench
