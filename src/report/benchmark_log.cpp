#include "report/benchmark_log.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/text.h"
#include "report/json_text.h"
#include "report/run_log.h"
#include "report/secrets.h"
#include "report/version.h"

namespace cnnbench::report {
namespace {

bool is_tensorflow_setting(std::string_view name) {
  constexpr std::array kFamilies = {"TF_ADJUST_", "TF_AUTO_MIXED_",    "TF_AUTOTUNE_", "TF_CPP_",
                                    "TF_CUDNN_",  "TF_DETERMINISTIC_", "TF_DISABLE_",  "TF_ENABLE_",
                                    "TF_FORCE_",  "TF_GPU_",           "TF_MKL_",      "TF_NUM_",
                                    "TF_SYNC_",   "TF_USE_",           "TF_XLA_"};
  return std::ranges::any_of(kFamilies, [&](const char* start) { return name.starts_with(start); }) &&
         !names_a_secret(name);
}

std::string environment_json(std::vector<std::string> environment) {
  std::ranges::sort(environment);
  std::vector<std::string> entries;
  for (const std::string& variable : environment) {
    const size_t equals = variable.find('=');
    if (equals != std::string::npos && is_tensorflow_setting(variable.substr(0, equals))) {
      entries.push_back(formatted(R"({{"name": {}, "value": {}}})", json_string(variable.substr(0, equals)),
                                  json_string(variable.substr(equals + 1))));
    }
  }
  return "[" + join(entries, ", ") + "]";
}

std::string parameters_json(const measure::RunSetup& setup, int64_t workers) {
  const auto parameter = [](const char* name, const char* type, const std::string& value) {
    return formatted(R"({{"name": "{}", "{}_value": {}}})", name, type, value);
  };
  const auto integer = [&](const char* name, int64_t value) {
    return parameter(name, "long", std::to_string(value));
  };
  const auto text = [&](const char* name, std::string_view value) {
    return parameter(name, "string", json_string(value));
  };
  const std::array entries = {
      integer("batch_size", setup.global_batch_size / workers),
      integer("batch_size_per_device", setup.batch_size),
      text("data_format", setup.data_format),
      text("dataset", dataset_title(setup)),
      text("devices", python_list(setup.devices)),
      text("mode", mode_title(setup.mode)),
      text("model", setup.model),
      integer("num_batches", setup.timed_steps),
      parameter("num_epochs", "float", json_number(setup.epochs)),
      text("optimizer", setup.optimizer),
      text("rewrite_config", setup.rewriter_config.empty() ? "None" : setup.rewriter_config),
      text("session_config", ""),
      parameter("single_sess", "bool", json_string(python_boolean(setup.single_session)))};
  return "[" + join(entries, ", ") + "]";
}

}  // namespace

std::string format_metric(std::string_view name, double value, int64_t step) {
  return formatted(
      R"({{"name": {}, "value": {}, "unit": null, "global_step": {}, "timestamp": "{}", "extras": []}})"
      "\n",
      json_string(name), json_number(value), step, utc_timestamp());
}

std::string format_benchmark_run(const measure::RunSetup& setup, const RunSurroundings& surroundings) {
  const std::string machine = formatted(
      R"({{"cpu_info": {{"num_cores": {}, "cpu_info": {}}}, "memory_total": {}, "memory_available": {}}})",
      surroundings.cpus, json_string(surroundings.cpu_name), surroundings.memory_bytes,
      surroundings.available_memory_bytes);
  return formatted(
      R"({{"model_name": {}, "dataset": {{"name": {}}}, "machine_config": {}, "test_id": {}, "run_date": "{}", )"
      R"("tensorflow_version": {{"version": "cnnbench {}", "git_hash": ""}}, )"
      R"("tensorflow_environment_variables": {}, "run_parameters": {}}})"
      "\n",
      json_string(setup.model), json_string(setup.dataset), machine,
      surroundings.test_id.empty() ? "null" : json_string(surroundings.test_id), utc_timestamp(), version(),
      environment_json(surroundings.environment), parameters_json(setup, surroundings.workers));
}

}  // namespace cnnbench::report
