#include "suite/trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "base/clock.h"
#include "base/cpu_layout.h"
#include "base/error.h"
#include "base/files.h"
#include "base/resources.h"
#include "base/text.h"
#include "measure/machine.h"
#include "report/json_text.h"
#include "report/result_json.h"
#include "report/shell_command.h"
#include "report/version.h"
#include "results/analysis/cases.h"
#include "results/stored/json_document.h"
#include "results/stored/reader.h"
#include "results/stored/result_file.h"
#include "run/interruption.h"
#include "suite/child_run.h"
#include "suite/thresholds.h"

namespace cnnbench::suite {
namespace {

const char* status_after(RunEnd end) {
  return end == RunEnd::kCrashed       ? "crashed"
         : end == RunEnd::kOutOfMemory ? "out_of_memory"
         : end == RunEnd::kTimedOut    ? "timed_out"
                                       : "failed";
}

void search_batches(TrialPlan& plan, TrialRecord& record) {
  const Stopwatch clock;
  LargestBatch largest = find_largest_batch(
      plan.largest_batch_up_to, [&](int64_t size) { return run_child(with_batch_size(plan.run, size)); });
  record.outcome = std::move(largest.outcome);
  record.outcome.wall_seconds = clock.seconds();
  plan.trial.largest_batch = largest.size;
  write_file(plan.run.folder / kLogFileName, record.outcome.log_tail);  // a later run has replaced it
}

// Returns what is amiss, if anything is.
std::vector<std::string> judge_usable_run(TrialPlan& plan, TrialRecord& record) {
  results::StoredResult& result = record.outcome.result;
  result.trial = plan.trial;
  const std::string_view metric = plan.largest_batch_up_to > 0 ? kLargestBatchMetric : kSpeedMetric;
  const auto [earlier, mismatch] = plan.baseline ? plan.baseline->match(result, metric) : BaselineMatch();
  if (!earlier.empty()) {
    plan.baseline->tighten(earlier, metric, plan.trial.thresholds);
    std::vector<std::string> differences;
    for (const results::Difference& difference : results::differences_between(earlier, {&result})) {
      if (difference.before != "unknown") {  // as most things are, of a log
        differences.push_back(results::describe(difference));
      }
    }
    if (!differences.empty()) {
      record.warnings.push_back("this run is unlike its baseline in " + join(differences, "; ") + ".");
    }
  }
  std::vector<std::string> misses = judge_thresholds(result, plan.trial.thresholds);
  if (!mismatch.empty()) {
    misses.push_back(mismatch);
  }
  return misses;
}

void judge_trial(TrialPlan& plan, TrialRecord& record) {
  results::StoredTrial& trial = plan.trial;
  const ChildOutcome& outcome = record.outcome;
  trial.wall_seconds = outcome.wall_seconds;
  if (outcome.finished() && outcome.result.usable()) {
    trial.reason = join(judge_usable_run(plan, record), " ");
    trial.status = trial.reason.empty() ? "passed" : "missed_threshold";
    return;
  }
  trial.thresholds.clear();
  trial.reason = outcome.finished() ? outcome.result.fault + "." : outcome.reason;
  trial.status = diverged_or_died(outcome.result) ? "not_finite" : status_after(outcome.end);
}

// It writes what is not finite as null.
using Json = nlohmann::ordered_json;

// Empty unless the run left a result.
results::JsonDocument run_json(const ChildOutcome& outcome) {
  try {
    const results::JsonDocument run(outcome.result_json);
    return run["schema_version"].exists() ? run : results::JsonDocument();
  } catch (const RunError&) {
    return {};
  }
}

void scrub_texts(Json& json, const report::CommandSecrets& secrets) {
  if (json.is_string()) {
    json = secrets.scrubbed(json.get<std::string>());
  } else if (json.is_structured()) {
    for (Json& part : json) {
      scrub_texts(part, secrets);
    }
  }
}

// The child wrote to a folder that is about to be renamed, so with that flag its command could not be
// repeated.
void restate_command(const ChildRun& run, Json& json) {
  const report::CommandSecrets secrets = secrets_of(run);
  if (!run.program.empty()) {  // another program may record anything
    scrub_texts(json, secrets);
  }
  std::vector<std::string> words;
  for (const Json& word : results::JsonField(&json)["config"]["arguments"].value()) {
    if (word.is_string() && !word.get<std::string>().starts_with("--json=")) {
      words.push_back(secrets.scrubbed(word));
    }
  }
  json["config"]["arguments"] = words;
  const std::span all(secrets.shown_words());
  const std::span start = all.first(all.size() - run.arguments.size());
  const std::string command = run.program.empty() && !words.empty()
                                  ? report::shell_command(start) + " " + report::shell_command(words)
                                  : report::shell_command(all);
  json["command"] = run.process.cpus.empty()
                        ? command
                        : formatted("taskset -c {} {}", format_cpus(run.process.cpus), command);
  if (!run.program.empty() || start.size() > 1) {
    json["trial"]["started_by"] = report::shell_command(start);
  }
  if (!results::JsonField(&json)["config"]["flags"]["json"].value().is_null()) {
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

void add_named_value(Json& list, std::string_view name, double value) {
  Json& entry = list.emplace_back();
  entry["name"] = name;
  entry["value"] = value;
}

Json perfzero_extras(const TrialRecord& record) {
  Json extras = Json::array();
  const results::StoredResult& result = record.outcome.result;
  if (record.result.trial.largest_batch > 0) {
    add_named_value(extras, "max_batch_size", static_cast<double>(record.result.trial.largest_batch));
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

Json perfzero_result(const TrialRecord& record) {
  const results::StoredResult& result = record.result;
  const double step_seconds = static_cast<double>(result.global_batch_size) / result.images_per_second;
  Json json;
  json["name"] = result.trial.case_name;
  json["wall_time"] = record.outcome.finished() && std::isfinite(step_seconds) ? step_seconds : -1;
  json["succeeded"] = record.passed();
  json["extras"] = perfzero_extras(record);
  Json& metrics = json["metrics"] = Json::array();
  for (const results::StoredThreshold& threshold : result.trial.thresholds) {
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

Json perfzero_benchmark_info(const TrialPlan& plan, const TrialRecord& record, results::JsonField run) {
  Json json;
  json["harness_name"] = "perfzero";
  json["harness_info"]["branch"] = "";
  json["harness_info"]["url"] = "";
  json["harness_info"]["hash"] = run["software"]["revision"].text();
  json["has_exception"] = !record.outcome.finished();
  if (const Json& label = run["label"].value(); label.is_string()) {
    json["execution_label"] = label;
  }
  const report::CommandSecrets secrets = secrets_of(plan.run);
  for (const std::string& argument : std::span(secrets.shown_words()).last(plan.run.arguments.size())) {
    const size_t equals = argument.find('=');
    json["flags"][argument.substr(2, equals - 2)] =
        equals == std::string::npos ? Json(true) : Json(argument.substr(equals + 1));
  }
  json["site_package_info"] = Json::object();
  return json;
}

Json perfzero_system_info(results::JsonField run) {
  const measure::MachineFacts machine = measure::describe_machine();
  Json json;
  if (const std::vector<results::JsonField> gpus = run["gpu"]["devices"].items(); !gpus.empty()) {
    json["accelerator_driver_version"] = run["gpu"]["driver_version"].value();
    json["accelerator_model"] = gpus.front()["name"].value();
    json["accelerator_count"] = gpus.size();
  }
  json["cpu_model"] = measure::cpu_name();
  json["physical_cpu_count"] = machine.physical_cores;
  json["logical_cpu_count"] = machine.logical_cpus;
  json["cpu_socket_count"] = machine.sockets;
  json["hostname"] = machine.hostname;
  return json;
}

}  // namespace

TrialRecord run_trial(TrialPlan plan, const std::filesystem::path& folder) {
  plan.run.folder = folder;
  TrialRecord record;
  if (run::Interruption::requested()) {
    record.outcome.end = RunEnd::kInterrupted;
  } else if (plan.largest_batch_up_to > 0) {
    search_batches(plan, record);
  } else {
    record.outcome = run_child(plan.run);
  }
  if (record.outcome.end == RunEnd::kInterrupted) {
    throw TrialInterrupted(formatted("{} interrupted the runs.", run::Interruption::signal_name()));
  }
  judge_trial(plan, record);
  if (record.outcome.finished() && record.outcome.result_json.empty()) {  // its log is its result
    record.result = record.outcome.result;
    record.result.trial = plan.trial;
    return record;
  }
  write_file(folder / kResultFileName, format_trial_json(plan, record));
  record.result = results::read_result(folder / kResultFileName, plan.run.keep_diverged);
  return record;
}

std::string describe_status(std::string status) {
  std::ranges::replace(status, '_', ' ');
  return status == "not finite" ? "diverged or dead" : status;
}

std::string describe_trial(const results::StoredResult& result) {
  const std::string status = describe_status(result.trial.status);
  std::string speed = formatted("{:.2f} images/sec", result.images_per_second);
  if (status == "passed") {
    return speed;
  }
  return formatted("{}{}: {}", result.usable() ? speed + ", " : "", status, result.trial.reason);
}

std::string format_trial_json(const TrialPlan& judged, const TrialRecord& record) {
  Json json = run_json(record.outcome).value();
  if (json.is_null()) {
    json["schema_version"] = report::kResultSchemaVersion;
    json["images_per_sec"] = nullptr;
    json["start_unix_seconds"] = record.outcome.start_unix_seconds;
    json["config"]["arguments"] = judged.run.arguments;
    json["machine"]["hostname"] =
        record.outcome.result.host.empty() ? host_name() : record.outcome.result.host;
  }
  restate_command(judged.run, json);
  results::write_trial(judged.trial, json["trial"]);
  return report::json_file_text(json);
}

std::string format_perfzero_summary(const TrialPlan& plan, const TrialRecord& record) {
  const results::JsonDocument run = run_json(record.outcome);
  Json json;
  json["execution_id"] = execution_id(record.outcome.start_unix_seconds);
  json["execution_timestamp"] = record.outcome.start_unix_seconds;
  json["benchmark_result"] = perfzero_result(record);
  json["benchmark_info"] = perfzero_benchmark_info(plan, record, run);
  json["setup_info"] = Json::object();
  json["ml_framework_info"]["name"] = "cnnbench";
  json["ml_framework_info"]["version"] = report::version();
  json["ml_framework_info"]["build_version"] = json["benchmark_info"]["harness_info"]["hash"];
  json["system_info"] = perfzero_system_info(run);
  if (run["process"].exists()) {
    json["process_info"]["max_rss"] = run["process"]["max_rss_bytes"].value();
    json["process_info"]["max_vms"] = run["process"]["max_vms_bytes"].value();
    json["process_info"]["max_cpu_percent"] = run["process"]["max_cpu_percent"].value();
  }
  return report::json_file_text(json);
}

}  // namespace cnnbench::suite
