#include "run/kernel_tuning.h"

#include "base/format.h"
#include "base/resources.h"

namespace cnnbench {

bool tune_kernels(Engine& engine, const Graph& graph, const Console& console) {
  const Tuning tuning = engine.tune(graph);
  if (tuning.layers > 0) {
    console.note(formatted("measured the kernels of {} layer{} in {:.1f} s{}.", tuning.layers,
                           tuning.layers == 1 ? "" : "s", tuning.seconds,
                           tuning.trouble.empty() ? "; later runs reuse that" : ""));
  }
  if (!tuning.trouble.empty()) {
    console.note(
        "while measuring kernels: " + tuning.trouble +
        " CNNBENCH_CACHE says where the findings are kept, and --kernel_choice=fixed measures nothing.");
  }
  if (tuning.layers > 0) {
    forget_peak_resident_bytes();  // that of the trials says nothing of the run
  }
  return tuning.layers > 0;
}

}  // namespace cnnbench
