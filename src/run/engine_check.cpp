#include "run/engine_check.h"

namespace cnnbench {

std::vector<EngineConfig> engines_to_check(EngineConfig config) {
  if (config.kind == EngineKind::kReference) {
    return {};
  }
  const bool measures = !config.tuning_folder.empty();
  config.tuning_folder.clear();
  std::vector engines = {config};
  // The fixed rule prefers our own kernels, where measurement may pick oneDNN's.
  config.disabled_passes.insert({"gemm", "winograd"});
  if (measures && config.disabled_passes != engines.front().disabled_passes) {
    engines.push_back(config);
  }
  return engines;
}

std::optional<SelfCheck> check_engine(const EngineConfig& config, ThreadPool& pool, OptimizerKind optimizer) {
  std::optional<SelfCheck> worst;
  for (const EngineConfig& engine : engines_to_check(config)) {
    const SelfCheck check = run_self_check([&] { return make_engine(engine, pool); }, pool,
                                           {.precision = config.precision, .optimizer = optimizer});
    if (!worst || check.worst_error > worst->worst_error) {
      worst = check;
    }
  }
  return worst;
}

}  // namespace cnnbench
