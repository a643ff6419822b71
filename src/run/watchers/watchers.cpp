#include "run/watchers/watchers.h"

namespace cnnbench {

// They hear of each event in this order. The recorder is quick, and must not measure the last checkpoint; the
// saver must not wait for anything slow when the training has ended.
void add_watchers(Run& run, bool saves_checkpoints) {
  const WatchConfig& watch = run.config.watch;
  run.watchers.add(make_recorder(run));
  if (saves_checkpoints && !watch.checkpoints.train_dir.empty()) {
    run.watchers.add(make_checkpoint_saver(run, watch.checkpoints));
  }
  if (!watch.summaries.folder.empty()) {
    run.watchers.add(make_summary_writer(run));
  }
  if (!watch.trace.file.empty()) {
    run.watchers.add(make_tracer(run));
  }
  if (!watch.benchmark_log.folder.empty()) {
    run.watchers.add(make_benchmark_logger(run));
  }
  if (run.config.engine.gpu) {
    run.watchers.add(make_gpu_monitor(run));
  }
  if (watch.mlperf) {
    run.watchers.add(make_mlperf_logger(run));
  }
  if (!run.config.engine.graph_file.empty() || !run.config.engine.optimized_graph_prefix.empty()) {
    run.watchers.add(make_graph_writer(run));
  }
  if (watch.stop.seconds > 0 || watch.stop.relative_half_width > 0) {
    run.watchers.add(make_stopper(run));
  }
  if (watch.burn_in_period_steps > 0) {
    run.watchers.add(make_burn_in_checker(run));
  }
  if (watch.profile && run.job.is_chief()) {
    run.watchers.add(make_profiler(run));
  }
}

}  // namespace cnnbench
