#pragma once

#include <cstdint>

#include "cluster/all_reduce.h"
#include "report/console.h"
#include "run/run_config.h"

namespace cnnbench::run {

enum class LinkTest : uint8_t { kModel, kSweep, kPairs };

struct AllReduceConfig {
  LinkTest test = LinkTest::kModel;
  // Of this, only the job, the replicas and their engine, the model, the numbers of steps, the display, the
  // trace, the result file and `strict` count.
  RunConfig run;
  cluster::SumOptions sum;
  int64_t iters_per_step = 1;
  int64_t least_bytes = 0;  // of a sweep
  int64_t most_bytes = 0;
};

// Times communication alone. Returns false if `strict` is set and a link is slow. Throws a RunError.
bool run_all_reduce_benchmark(const AllReduceConfig& config, const report::Console& console);

}  // namespace cnnbench::run
