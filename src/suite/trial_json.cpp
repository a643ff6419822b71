#include "suite/trial_json.h"

#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <span>

#include "base/cpu_layout.h"
#include "base/error.h"
#include "base/format.h"
#include "base/resources.h"
#include "measure/machine.h"
#include "report/json_text.h"
#include "report/result_json.h"
#include "report/shell_command.h"
#include "report/version.h"
#include "results/stored/modest_json.h"

namespace cnnbench {
namespace {

// It writes what is not finite as null.
using TrialJson = nlohmann::ordered_json;

// Empty unless the run left a result.
TrialJson run_json(const ChildOutcome& outcome) {
  try {
    TrialJson json = parse_modest_json(outcome.result_json);
    return json.is_object() && json.contains("schema_version") ? json : TrialJson::object();
  } catch (const RunError&) {
    return TrialJson::object();
  }
}

// Null if it is missing, as in the results of other versions.
TrialJson part_of(const TrialJson& json, const char* path) {
  const TrialJson::json_pointer pointer(path);
  return json.contains(pointer) ? json.at(pointer) : TrialJson();
}

void scrub_texts(TrialJson& json, const CommandSecrets& secrets) {
  if (json.is_string()) {
    json = secrets.scrubbed(json.get<std::string>());
  } else if (json.is_structured()) {
    for (TrialJson& part : json) {
      scrub_texts(part, secrets);
    }
  }
}

// The child wrote to a folder that is about to be renamed, so with that flag its command could not be
// repeated.
void restate_command(const ChildRun& run, TrialJson& json) {
  const CommandSecrets secrets = secrets_of(run);
  if (!run.program.empty()) {  // another program may record anything
    scrub_texts(json, secrets);
  }
  std::vector<std::string> words;
  for (const TrialJson& word : part_of(json, "/config/arguments")) {
    if (word.is_string() && !word.get<std::string>().starts_with("--json=")) {
      words.push_back(secrets.scrubbed(word));
    }
  }
  json["config"]["arguments"] = words;
  const std::span all(secrets.shown_words());
  const std::span start = all.first(all.size() - run.arguments.size());
  const std::string command = run.program.empty() && !words.empty()
                                  ? shell_command(start) + " " + shell_command(words)
                                  : shell_command(all);
  json["command"] = run.process.cpus.empty()
                        ? command
                        : formatted("taskset -c {} {}", format_cpus(run.process.cpus), command);
  if (!run.program.empty() || start.size() > 1) {
    json["trial"]["started_by"] = shell_command(start);
  }
  if (!part_of(json, "/config/flags/json").is_null()) {
    json["config"]["flags"]["json"] = nullptr;
  }
}

// Local time, as in "2018-11-09-17-04-05-123456".
std::string execution_id(double unix_time) {
  const auto whole = static_cast<std::time_t>(unix_time);
  std::tm fields{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d-%H-%M-%S", localtime_r(&whole, &fields));
  return formatted("{}-{:06}", text.data(), static_cast<int>(1e6 * (unix_time - static_cast<double>(whole))));
}

void add_named_value(TrialJson& list, std::string_view name, double value) {
  TrialJson& entry = list.emplace_back();
  entry["name"] = name;
  entry["value"] = value;
}

TrialJson perfzero_extras(const TrialRecord& record) {
  TrialJson extras = TrialJson::array();
  const StoredResult& result = record.outcome.result;
  if (record.largest_batch > 0) {
    add_named_value(extras, "max_batch_size", static_cast<double>(record.largest_batch));
    return extras;
  }
  for (const auto& [name, value] : {std::pair("examples_per_sec", result.images_per_second),
                                    {"last_average_loss", result.last_loss()},
                                    {"top_1_accuracy", result.top_1},
                                    {"top_5_accuracy", result.top_5}}) {
    if (std::isfinite(value)) {
      add_named_value(extras, name, value);
    }
  }
  return extras;
}

TrialJson perfzero_result(const TrialRecord& record) {
  const StoredResult& result = record.result;
  const double step_seconds = static_cast<double>(result.global_batch_size) / result.images_per_second;
  TrialJson json;
  json["name"] = result.trial.case_name;
  json["wall_time"] = record.outcome.finished() && std::isfinite(step_seconds) ? step_seconds : -1;
  json["succeeded"] = record.passed();
  json["extras"] = perfzero_extras(record);
  TrialJson& metrics = json["metrics"] = TrialJson::array();
  for (const StoredThreshold& threshold : result.trial.thresholds) {
    add_named_value(metrics, threshold.metric, threshold.value);
    for (const auto& [key, bound] :
         {std::pair("min_value", threshold.minimum), {"max_value", threshold.maximum}}) {
      if (std::isfinite(bound)) {
        metrics.back()[key] = bound;
      }
    }
  }
  json["trial_id"] = result.trial.number;
  return json;
}

TrialJson perfzero_benchmark_info(const TrialPlan& plan, const TrialRecord& record, const TrialJson& run) {
  TrialJson json;
  json["harness_name"] = "perfzero";
  json["harness_info"]["branch"] = "";
  json["harness_info"]["url"] = "";
  const TrialJson revision = part_of(run, "/software/revision");
  json["harness_info"]["hash"] = revision.is_string() ? revision : "";
  json["has_exception"] = !record.outcome.finished();
  if (const TrialJson label = part_of(run, "/label"); label.is_string()) {
    json["execution_label"] = label;
  }
  const CommandSecrets secrets = secrets_of(plan.run);
  for (const std::string& argument : std::span(secrets.shown_words()).last(plan.run.arguments.size())) {
    const size_t equals = argument.find('=');
    json["flags"][argument.substr(2, equals - 2)] =
        equals == std::string::npos ? TrialJson(true) : TrialJson(argument.substr(equals + 1));
  }
  json["site_package_info"] = TrialJson::object();
  return json;
}

TrialJson perfzero_system_info(const TrialJson& run) {
  const MachineFacts machine = describe_machine();
  TrialJson json;
  if (const TrialJson gpus = part_of(run, "/gpu/devices"); gpus.is_array() && !gpus.empty()) {
    json["accelerator_driver_version"] = part_of(run, "/gpu/driver_version");
    json["accelerator_model"] = part_of(gpus, "/0/name");
    json["accelerator_count"] = gpus.size();
  }
  json["cpu_model"] = cpu_name();
  json["physical_cpu_count"] = machine.physical_cores;
  json["logical_cpu_count"] = machine.logical_cpus;
  json["cpu_socket_count"] = machine.sockets;
  json["hostname"] = machine.hostname;
  return json;
}

}  // namespace

std::string format_trial_json(const TrialPlan& judged, const TrialRecord& record) {
  TrialJson json = run_json(record.outcome);
  if (json.empty()) {
    json["schema_version"] = kResultSchemaVersion;
    json["images_per_sec"] = nullptr;
    json["start_unix_seconds"] = record.outcome.start_unix_seconds;
    json["config"]["arguments"] = judged.run.arguments;
    json["machine"]["hostname"] =
        record.outcome.result.host.empty() ? host_name() : record.outcome.result.host;
  }
  restate_command(judged.run, json);
  const StoredTrial& trial = judged.trial;
  TrialJson& entry = json["trial"];
  entry["suite"] = trial.suite;
  entry["case"] = trial.case_name;
  entry["number"] = trial.number;
  entry["status"] = trial.status;
  entry["reason"] = trial.reason;
  entry["wall_seconds"] = trial.wall_seconds;
  if (!trial.unit.empty()) {
    entry["unit"] = trial.unit;
  }
  if (!trial.pairing.empty()) {
    entry["pairing"] = trial.pairing;
  }
  if (record.largest_batch > 0) {
    entry["max_batch_size"] = record.largest_batch;
  }
  entry["thresholds"] = TrialJson::array();
  for (const StoredThreshold& threshold : trial.thresholds) {
    TrialJson& bounds = entry["thresholds"].emplace_back();
    bounds["metric"] = threshold.metric;
    bounds["value"] = threshold.value;
    bounds["min"] = threshold.minimum;
    bounds["max"] = threshold.maximum;
    bounds["met"] = threshold.met;
  }
  return json_file_text(json);
}

std::string format_perfzero_summary(const TrialPlan& plan, const TrialRecord& record) {
  const TrialJson run = run_json(record.outcome);
  TrialJson json;
  json["execution_id"] = execution_id(record.outcome.start_unix_seconds);
  json["execution_timestamp"] = record.outcome.start_unix_seconds;
  json["benchmark_result"] = perfzero_result(record);
  json["benchmark_info"] = perfzero_benchmark_info(plan, record, run);
  json["setup_info"] = TrialJson::object();
  json["ml_framework_info"]["name"] = "cnnbench";
  json["ml_framework_info"]["version"] = version();
  json["ml_framework_info"]["build_version"] = json["benchmark_info"]["harness_info"]["hash"];
  json["system_info"] = perfzero_system_info(run);
  if (run.contains("process")) {
    json["process_info"]["max_rss"] = part_of(run, "/process/max_rss_bytes");
    json["process_info"]["max_vms"] = part_of(run, "/process/max_vms_bytes");
    json["process_info"]["max_cpu_percent"] = part_of(run, "/process/max_cpu_percent");
  }
  return json_file_text(json);
}

}  // namespace cnnbench
