#include "run/engine_check.h"

namespace cnnbench {

std::vector<EngineConfig> engines_to_check(EngineConfig config) {
  const EngineRecord& record = *config.record;
  if (record.is_oracle) {
    return {};
  }
  std::vector<EngineConfig> engines;
  if (record.other_configs_to_check != nullptr) {
    engines = record.other_configs_to_check(config);
  }
  engines.insert(engines.begin(), config);
  for (EngineConfig& engine : engines) {
    engine.tuning_folder.clear();
  }
  return engines;
}

std::optional<SelfCheck> check_engine(const EngineConfig& config, ThreadPool& pool, OptimizerKind optimizer) {
  std::optional<SelfCheck> worst;
  for (const EngineConfig& engine : engines_to_check(config)) {
    const bool native_gpu = engine.record->takes<GpuOptions>();
    // A framework decides on TF32 itself.
    const bool tf32 = native_gpu ? engine.gpu_options.tf32 : engine.gpu.has_value();
    const SelfCheck check = run_self_check(
        [&] { return make_engine(engine, pool); }, pool,
        {.precision = engine.precision, .optimizer = optimizer, .tf32 = tf32, .checks_tipping = native_gpu});
    if (!worst || check.worst_error > worst->worst_error) {
      worst = check;
    }
  }
  return worst;
}

}  // namespace cnnbench
