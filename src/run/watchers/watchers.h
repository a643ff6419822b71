#pragma once

#include <memory>

#include "run/run.h"

namespace cnnbench {

// Those that the run's config asks for.
void add_watchers(Run& run, bool saves_checkpoints);

// Each is made before the network is, and throws a RunError at once if it has nowhere to write.

std::unique_ptr<Watcher> make_checkpoint_saver(Run& run,
                                               const CheckpointConfig& config);  // which outlives it
std::unique_ptr<Watcher> make_summary_writer(Run& run);
std::unique_ptr<Watcher> make_tracer(Run& run);
std::unique_ptr<Watcher> make_benchmark_logger(Run& run);
std::unique_ptr<Watcher> make_gpu_monitor(Run& run);
std::unique_ptr<Watcher> make_mlperf_logger(Run& run);
std::unique_ptr<Watcher> make_graph_writer(Run& run);  // of the files that EngineConfig names
std::unique_ptr<Watcher> make_recorder(Run& run);
std::unique_ptr<Watcher> make_stopper(Run& run);
std::unique_ptr<Watcher> make_burn_in_checker(Run& run);
std::unique_ptr<Watcher> make_profiler(Run& run);

}  // namespace cnnbench
