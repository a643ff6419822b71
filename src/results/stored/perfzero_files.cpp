#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/mapped.h"
#include "base/text.h"
#include "report/version.h"
#include "results/stored/console_log.h"
#include "results/stored/json_document.h"
#include "results/stored/run_records.h"
#include "results/stored/stored_result.h"

namespace cnnbench::results {
namespace {

bool is_object_with(std::string_view text, std::string_view key) {
  return trim(text).starts_with('{') && text.find(key) != std::string_view::npos;
}

// Python writes NaN and Infinity bare, which JSON does not allow. They become strings, as protobuf has them.
JsonDocument parse_python_json(std::string_view text) {
  std::string strict;
  bool quoted = false;
  while (!text.empty()) {
    size_t length = quoted && text.front() == '\\' ? 2 : 1;
    quoted ^= text.front() == '"';
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      length = !quoted && text.starts_with(word) ? word.size() : length;
    }
    const std::string_view quote = length > 2 ? "\"" : "";
    strict.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return JsonDocument(strict);
}

// The suite "perfzero" names its cases without the packages above their module, which depend on the checkout.
std::string benchmark_name(std::string_view path) {
  const size_t module = path.find("leading_indicators_test.");
  return std::string(path.substr(module == std::string_view::npos ? 0 : module));
}

void adopt_perfzero_platform(JsonField root, StoredResult& result) {
  const JsonField system = root["system_info"];
  result.host = system["hostname"].text();
  for (const auto& [fact, key] : {std::pair("hostname", "hostname"),
                                  {"cpu", "cpu_model"},
                                  {"physical_cores", "physical_cpu_count"},
                                  {"logical_cpus", "logical_cpu_count"},
                                  {"sockets", "cpu_socket_count"},
                                  {"gpu", "accelerator_model"}}) {
    set_fact(result.hardware, fact, system[key].text());
  }
  set_fact(result.software, "driver_version", system["accelerator_driver_version"].text());
  const std::string version = root["ml_framework_info"]["version"].text();
  if (root["ml_framework_info"]["name"].text() == "cnnbench") {
    set_fact(result.software, "cnnbench", version);
  } else {
    set_fact(result.software, "TensorFlow", std::string(report::major_and_minor(version)));
    set_fact(result.software, "framework_version", version);
  }
}

// In cnnbench's own summaries the flags are those of the run, and not those of the harness.
StoredResult described_by_flags(JsonField flags) {
  const std::vector<std::string> words =
      mapped(flags.facts(), [](const auto& flag) { return "--" + flag.first + "=" + flag.second; });
  const auto command =
      std::make_shared<const EchoedCommand>(command_from_words(words, EchoedCommand::Program::kOurs));
  return interpret_logged_run(
             {.commands = std::make_shared<const EchoedCommands>(1, command), .totals = {kNoFigure}})
      .front()
      .result;
}

void adopt_bounds(JsonField metric, StoredTrial& trial) {
  StoredThreshold bounds{.metric = metric["name"].text(),
                         .value = metric["value"].number(),
                         .minimum = metric["min_value"].number(),
                         .maximum = metric["max_value"].number()};
  if (!std::isnan(bounds.minimum) || !std::isnan(bounds.maximum)) {
    bounds.met =
        !std::isnan(bounds.value) && !(bounds.value < bounds.minimum) && !(bounds.value > bounds.maximum);
    trial.thresholds.push_back(std::move(bounds));
  }
}

void add_summary(std::string_view text, RunRecord::Origin origin, FileContents& reading) {
  const JsonDocument root = parse_python_json(text);
  const JsonField outcome = root["benchmark_result"];
  const JsonField info = root["benchmark_info"];
  if (!outcome.is_object()) {
    throw RunError("it is no summary that PerfZero wrote, since it lacks benchmark_result. Copy it again.");
  }
  StoredResult result = root["ml_framework_info"]["name"].text() == "cnnbench"
                            ? described_by_flags(info["flags"])
                            : StoredResult{.imported = true};
  result.trial = {.case_name = benchmark_name(outcome["name"].text()),
                  .number = std::max<int64_t>(1, outcome["trial_id"].count())};
  std::map<std::string, JsonField> values;
  for (const char* list : {"extras", "metrics"}) {
    for (const JsonField entry : outcome[list].items()) {
      values.try_emplace(entry["name"].text(), entry["value"]);
      adopt_bounds(entry, result.trial);
    }
  }
  // The second is the name in TensorFlow's official models. wall_time may be a step's or the whole run's.
  const JsonField speed = values[values.contains("examples_per_sec") ? "examples_per_sec" : "exp_per_second"];
  if (info["has_exception"].is(true) || outcome["wall_time"].number() == -1) {
    result.fault = "its benchmark failed with an exception";
  } else if (!speed.exists()) {
    reading.remarks.push_back(
        formatted("its benchmark {} reports no examples_per_sec.", result.trial.case_name));
    return;
  }
  result.images_per_second = speed.number();
  result.top_1 = values["top_1_accuracy"].number();
  result.top_5 = values["top_5_accuracy"].number();
  if (const JsonField loss = values["last_average_loss"]; loss.exists() && !std::isfinite(loss.number())) {
    result.warnings.push_back({.code = "non_finite_loss", .message = "the last loss is not finite."});
  }
  const bool missed =
      outcome["succeeded"].is(false) || !std::ranges::all_of(result.trial.thresholds, &StoredThreshold::met);
  result.trial.status = !result.usable() ? "failed" : missed ? "missed_threshold" : "passed";
  result.trial.reason = result.fault;
  result.label = info["execution_label"].text();
  result.unix_seconds = root["execution_timestamp"].number();
  if (const JsonField memory = root["process_info"]["max_rss"]; memory.count() > 0) {
    result.peak_memory_bytes = memory.number();
  }
  adopt_perfzero_platform(root, result);
  reading.records.push_back({.result = std::move(result), .origin = origin});
}

// The values of benchmark_run.log are those of the header, except that the batch is one worker's.
LoggedRun logged_parameters(JsonField root) {
  LoggedRun run{.gpu = root["machine_config"]["gpu_info"]["model"].text(),
                .unix_seconds = unix_seconds_in(root["run_date"].text())};
  const std::map<std::string, std::string_view> titles = {{"model", "Model"},
                                                          {"dataset", "Dataset"},
                                                          {"mode", "Mode"},
                                                          {"batch_size", "Batch size"},
                                                          {"batch_size_per_device", "per device"},
                                                          {"num_batches", "Num batches"},
                                                          {"devices", "Devices"},
                                                          {"data_format", "Data format"},
                                                          {"optimizer", "Optimizer"}};
  set_fact(run.header, "Model", root["model_name"].text());
  for (const JsonField parameter : root["run_parameters"].items()) {
    const std::string name = parameter["name"].text();
    if (titles.contains(name)) {
      run.set_header(titles.at(name), parameter["string_value"].text() + parameter["long_value"].text() +
                                          parameter["float_value"].text());
    } else if (name == "single_sess" && parameter["bool_value"].text() == "True") {
      run.header["Variables"] = "distributed_all_reduce";
    }
  }
  const std::string version = root["tensorflow_version"]["version"].text();
  const bool ours = version.starts_with("cnnbench ");
  set_fact(run.header, ours ? "cnnbench" : "TensorFlow",
           ours ? version.substr(9) : std::string(report::major_and_minor(version)));
  return run;
}

struct LoggedMetrics {
  int64_t earlier_runs = 0;
  double steps_of_all_workers = kNoFigure;
};

LoggedMetrics adopt_metrics(std::string_view text, const std::string& start, LoggedRun& run) {
  const bool evaluates = lower_case(run.header["Mode"]).find("train") == std::string::npos &&
                         lower_case(run.header["Mode"]).find("eval") != std::string::npos;
  LoggedMetrics metrics;
  const std::vector<std::string> lines = split(text, '\n');
  for (const std::string& line : lines) {
    if (trim(line).empty() || (&line == &lines.back() && !trim(line).ends_with('}'))) {
      continue;  // a run that is killed leaves half a line
    }
    const JsonDocument metric = parse_python_json(line);
    const std::string name = metric["name"].text();
    const std::string time = metric["timestamp"].text();
    const double value = metric["value"].number();
    const double step = metric["global_step"].number();
    if (time.size() == start.size() && time < start) {
      metrics.earlier_runs += name == "average_examples_per_sec" ? 1 : 0;
    } else if (name == "current_examples_per_sec" && step > 0 && value >= 0) {
      if (step == 1) {
        metrics.earlier_runs += std::ssize(run.totals);
        run.steps.clear();
        run.totals.clear();
      }
      if (run.steps.empty() || step > run.steps.back()[0]) {
        run.steps.push_back({step, value, 0, kNoFigure});
      }
    } else if (name == (evaluates ? "eval_average_examples_per_sec" : "average_examples_per_sec")) {
      metrics.earlier_runs += std::ssize(run.totals);
      run.totals = {value};
      metrics.steps_of_all_workers = evaluates ? kNoFigure : step;
    } else if (name == "eval_top_1_accuracy" || name == "eval_top_5_accuracy") {
      (name == "eval_top_1_accuracy" ? run.top_1 : run.top_5) = value;
    }
  }
  return metrics;
}

// Makes the batch that of all workers, as a header has it.
void count_logged_workers(const LoggedMetrics& metrics, LoggedRun& run) {
  const auto number = [&](const char* title) { return std::strtod(run.header[title].c_str(), nullptr); };
  const bool horovod = run.header["Devices"].find("horovod") != std::string::npos;
  double batch = number("Batch size");
  if (horovod || run.header.contains("Variables")) {  // all workers' devices are listed
    batch = std::max(batch, number("per device") * static_cast<double>(run.devices));
  } else if (!run.share.tasks.empty()) {
    const double workers = metrics.steps_of_all_workers / number("Num batches");
    if (workers >= 0.75 && std::abs(workers - std::round(workers)) <= 0.25) {
      batch *= std::round(workers);
    } else {
      run.header.erase("Num batches");  // as in a header of 2017, which does not count the workers either
    }
  }
  run.header["Batch size"] = formatted("{}", batch);
}

}  // namespace

bool is_perfzero_summary(std::string_view text) {
  return is_object_with(text, "\"benchmark_result\":") &&
         text.find("completed with summary") == std::string_view::npos;
}

FileContents read_perfzero_summary(std::string_view text) {
  FileContents reading;
  add_summary(text, RunRecord::Origin::kPerfZeroSummary, reading);
  return reading;
}

FileContents read_perfzero_log(std::string_view text) {
  constexpr std::string_view kStart = "Starting benchmark execution: ";
  constexpr std::string_view kSummary = " completed with summary:";
  FileContents reading;
  // One part for each benchmark, and one before the first, whose start may have been cut off.
  for (size_t end = 0; !text.empty(); text.remove_prefix(end)) {
    end = std::min(text.find(kStart, 1), text.size());
    const std::string_view part = text.substr(0, end);
    if (const size_t mark = part.find(kSummary); mark != std::string_view::npos) {
      const std::string_view rest = trim(part.substr(mark + kSummary.size()));
      if (!rest.starts_with('{')) {
        throw RunError(
            "it is PerfZero's output with other text inside its summaries. Give perfzero_summary.json.");
      }
      add_summary(rest.substr(0, std::min(rest.find("\n}"), rest.size()) + 2),
                  RunRecord::Origin::kPerfZeroLog, reading);
    } else if (part.starts_with(kStart)) {
      const std::string_view name = part.substr(kStart.size(), 1000);
      reading.records.push_back(
          {.result = {.imported = true,
                      .fault = "its log ends before PerfZero's summary",
                      .trial = {.case_name = benchmark_name(name.substr(0, name.find_first_of("\r\n"))),
                                .number = 1,
                                .status = "failed"}},
           .origin = RunRecord::Origin::kPerfZeroLog});
    }
  }
  return reading;
}

bool is_benchmark_run_log(std::string_view text) {
  return is_object_with(text, "\"model_name\":") && is_object_with(text, "\"run_date\":");
}

bool is_metric_log(std::string_view text) {
  return is_object_with(text.substr(0, 1000), "\"global_step\":") &&
         is_object_with(text, "_examples_per_sec\"");
}

FileContents read_benchmark_log(std::string_view run_text, std::string_view metrics_text, int64_t kept_runs) {
  const JsonDocument root = parse_python_json(run_text);
  LoggedRun run = logged_parameters(root);
  const LoggedMetrics metrics = adopt_metrics(metrics_text, root["run_date"].text(), run);
  FileContents reading;
  if (metrics.earlier_runs > kept_runs) {
    reading.remarks.push_back(
        formatted("only its last run is read, since that replaced the parameters of the {} before it. Give "
                  "each run its own --benchmark_log_dir.",
                  metrics.earlier_runs - kept_runs));
  }
  // Only the chief logs an average. tf_cnn_benchmarks logs nothing of an evaluation.
  const bool chief = run.share.tasks.empty() || run.share.tasks.contains(0);
  if (run.totals.empty() && (!chief || (run.steps.empty() && run.header["Mode"] == "evaluation" &&
                                        !run.header.contains("cnnbench")))) {
    reading.remarks.emplace_back(chief ? "it has no speed, as after any evaluation by tf_cnn_benchmarks."
                                       : "it has no total, which only the chief of a job logs.");
    return reading;
  }
  count_logged_workers(metrics, run);
  reading.records = interpret_logged_run(run);
  auto& [result, origin, share] = reading.records.front();
  origin = RunRecord::Origin::kBenchmarkLog;
  share = {};
  result.losses.clear();  // none is logged
  set_fact(result.hardware, "cpu", root["machine_config"]["cpu_info"]["cpu_info"].text());
  set_fact(result.procedure, "--benchmark_test_id", root["test_id"].text());
  return reading;
}

}  // namespace cnnbench::results
