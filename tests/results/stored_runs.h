#pragma once

#include <string>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// A usable run, unlike any other that this has made.
inline StoredResult stored_run(double speed, const std::string& model = "resnet50", int64_t batch = 32,
                               int64_t replicas = 1) {
  static int count = 0;
  const std::string name = "run" + std::to_string(++count) + ".json";
  StoredResult run{.file = name,
                   .source = name,
                   .unix_seconds = 1.7e9 + 86400.0 * count,
                   .configuration = {{"model", model}, {"mode", "training"}},
                   .software = {{"cnnbench", "0.1.0"}},
                   .images_per_second = speed};
  adopt_batch(batch, batch * replicas, 1, run);
  return run;
}

inline StoredResults stored_runs(const std::vector<double>& speeds, const std::string& model = "resnet50") {
  StoredResults runs;
  for (const double speed : speeds) {
    runs.push_back(stored_run(speed, model));
  }
  return runs;
}

inline StoredResults operator+(StoredResults first, const StoredResults& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace cnnbench::results
