#include "cli/commands/speed_cells.h"

#include <cmath>

#include "base/format.h"
#include "base/text.h"
#include "results/analysis/estimate.h"

namespace cnnbench {

TableRow speed_heading(const std::string& name) {
  return {name, "trials", "images/sec", "95% interval", "peak memory"};
}

TableRow speed_cells(const std::string& name, const StoredResults& trials) {
  const Interval speed = typical_speed(as_trials(trials));
  double memory = kNoFigure;
  for (const StoredResult& trial : trials) {
    memory = std::fmax(memory, trial.peak_memory_bytes);
  }
  return {name, std::to_string(trials.size()),
          std::isnan(speed.value) ? "-" : formatted("{:.2f}", speed.value),
          std::isnan(speed.low) ? "-" : formatted("{:.2f} to {:.2f}", speed.low, speed.high),
          std::isnan(memory) ? "-" : format_bytes(static_cast<int64_t>(memory))};
}

}  // namespace cnnbench
