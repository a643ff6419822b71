#include "run/kernel_tuning.h"

#include "base/error.h"
#include "base/resources.h"
#include "base/text.h"
#include "engines/autotuner.h"
#include "measure/usage.h"
#include "measure/verdict.h"

namespace cnnbench::run {

bool tune_kernels(engines::Engine& engine, const graph::Graph& graph, const report::Console& console) {
  const measure::UsageMeter meter;
  engines::Tuning tuning = engine.tune(graph);
  const size_t layers = tuning.measured.size();
  if (layers > 0) {
    // A stored choice is kept for good, so a wrong one would slow every later run.
    if (const std::optional<std::string> cause = measure::disturbance_of(meter.finish())) {
      tuning.trouble = *cause + " So the choices serve only this run, and the next measures again.";
    } else {
      try {
        engines::add_to_kernel_cache(tuning.file, tuning.measured);
      } catch (const RunError& error) {
        tuning.trouble = error.what();
      }
    }
    console.note(formatted("measured the kernels of {} layer{} in {:.1f} s{}.", layers,
                           layers == 1 ? "" : "s", tuning.seconds,
                           tuning.trouble.empty() ? "; later runs reuse that" : ""));
    forget_peak_resident_bytes();  // that of the trials says nothing of the run
  }
  if (!tuning.trouble.empty()) {
    console.note(
        "while measuring kernels: " + tuning.trouble +
        " CNNBENCH_CACHE says where the findings are kept, and --kernel_choice=fixed measures nothing.");
  }
  return layers > 0;
}

}  // namespace cnnbench::run
