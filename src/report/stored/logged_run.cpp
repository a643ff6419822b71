#include "report/stored/logged_run.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/format.h"
#include "base/text.h"
#include "report/stored/run_facts.h"

namespace cnnbench {
namespace {

std::string header_value(const LoggedRun& run, const char* title) {
  const auto found = run.header.find(title);
  return found == run.header.end() ? "" : found->second;
}

// Python 3 printed the batch of a device as "64.0" for a while.
int64_t header_count(const LoggedRun& run, const char* title) {
  const double count = std::strtod(header_value(run, title).c_str(), nullptr);
  return count >= 1 && count < 1e12 ? std::llround(count) : 0;
}

// "forward-only", "forward only" and "BenchmarkMode.FORWARD_ONLY" have all been printed.
std::string mode_named(const std::string& printed) {
  const std::string words = lower_case(printed);
  const auto has = [&](const char* part) { return words.find(part) != std::string::npos; };
  if (has("forward")) {
    return "forward_only";
  }
  if (has("eval")) {
    return has("train") ? "training_and_evaluation" : "evaluation";
  }
  return has("train") ? "training" : printed;
}

// In the form that a result file has: "--x v" is joined, and "--x=False" is "--nox".
std::vector<std::string> echoed_arguments(const std::string& command) {
  std::vector<std::string> arguments;
  for (const std::string& word : split(command, ' ')) {
    if (word.starts_with("--")) {
      arguments.push_back(word);
    } else if (word.find_first_of("<>|&;") != std::string::npos) {
      break;
    } else if (!word.empty() && word != "\\" && !arguments.empty() &&
               arguments.back().find('=') == std::string::npos) {
      arguments.back() += "=" + word;
    }
  }
  for (std::string& argument : arguments) {
    if (const std::string lower = lower_case(argument); lower.ends_with("=true")) {
      argument.resize(argument.size() - 5);
    } else if (lower.ends_with("=false")) {
      argument = "--no" + argument.substr(2, argument.size() - 8);
    }
  }
  return arguments;
}

void adopt_header(const LoggedRun& run, StoredResult& result) {
  Facts& config = result.configuration;
  const bool ours = run.header.contains("cnnbench");
  adopt_arguments(echoed_arguments(run.command), result);
  const std::string model = header_value(run, "Model");
  set_fact(config, "model", model == "lenet" ? "lenet5" : model);
  set_fact(config, "mode", mode_named(header_value(run, "Mode")));
  if (const std::string dataset = header_value(run, "Dataset"); !dataset.empty()) {
    const size_t end = dataset.find(" (");
    config["dataset"] = dataset.substr(0, end);
    config["input"] = end == std::string::npos          ? "files"
                      : dataset.ends_with("(replayed)") ? "replayed"
                                                        : "synthetic";
  }
  set_fact(config, "data_format", header_value(run, "Data format"));
  set_fact(config, "optimizer", header_value(run, "Optimizer"));
  set_fact(config, "variable_update", header_value(run, "Variables"));
  if (const std::string spec = header_value(run, "AllReduce"); spec != "None") {
    set_fact(config, "--all_reduce_spec", spec);
  }
  if (ours) {
    config["precision"] = run.header.contains("Precision") ? header_value(run, "Precision") : "fp32";
  } else if (!result.arguments.empty()) {
    config["precision"] = std::ranges::count(result.arguments, "--use_fp16") > 0 ? "fp16" : "fp32";
  }
  if (!ours && !model.empty()) {
    config["engine"] = "tf_cnn_benchmarks";
  }
  if (run.header.contains("Devices")) {
    config["device"] = device_kind(header_value(run, "Devices"));
  }
  adopt_batch(header_count(run, "per device"), header_count(run, "Batch size"),
              header_count(run, "batches accumulated per step"), result);
  set_fact(result.procedure, "num_batches", header_value(run, "Num batches"));
  set_fact(result.hardware, "gpu", run.gpu);
  set_fact(result.software, "TensorFlow", header_value(run, "TensorFlow"));
  set_fact(result.software, "cnnbench", header_value(run, "cnnbench"));
  set_fact(result.software, "engine_description", header_value(run, "Engine"));
}

// A step line counts the examples of its own process. Under horovod the header lists all ranks' devices.
int64_t workers_of(const LoggedRun& run, const StoredResult& result) {
  const std::string devices = header_value(run, "Devices");
  if (devices.empty() || result.replicas == 0) {
    return 1;
  }
  const int64_t own = devices.find("horovod") == std::string::npos ? std::ranges::count(devices, ',') + 1 : 1;
  return std::max<int64_t>(1, result.replicas / own);
}

// Until December 2017, a cluster's "global" batch was one worker's, though the total was that of all.
void count_unlisted_workers(const LoggedRun& run, StoredResult& result) {
  if (header_value(run, "Devices").find("/job:") == std::string::npos || run.header.contains("Num batches") ||
      run.steps.empty() || workers_of(run, result) > 1) {
    return;
  }
  if (const double workers = std::round(run.total / run.steps.back()[1]); workers > 1 && workers < 1e5) {
    adopt_batch(result.batch_size, result.global_batch_size * std::llround(workers), 1, result);
  }
}

// cnnbench prints a total even when interrupted, and says so only on standard error. Without that stream,
// which also has the "Engine" line, a run that stopped early for any reason cannot be trusted.
bool stops_early(const LoggedRun& run) {
  constexpr double kUnlimitedSteps = 1e9;
  const auto planned = static_cast<double>(header_count(run, "Num batches"));
  if (!run.header.contains("cnnbench") || run.header.contains("Engine") || run.steps.size() < 2 ||
      planned >= kUnlimitedSteps) {
    return false;
  }
  const double display_every = run.steps[1][0];
  return run.steps.back()[0] + display_every <= planned;
}

}  // namespace

StoredResult interpret_logged_run(const LoggedRun& run) {
  StoredResult result{.unix_seconds = run.unix_seconds,
                      .imported = true,
                      .images_per_second = run.total,
                      .warnings = run.warnings,
                      .top_1 = run.top_1,
                      .top_5 = run.top_5};
  if (run.speaker.find_first_not_of("0123456789") != std::string::npos) {
    result.host = run.speaker;
  }
  adopt_header(run, result);
  count_unlisted_workers(run, result);
  const int64_t workers = workers_of(run, result);
  if (workers > 1) {
    result.configuration["workers"] = std::to_string(workers);
  }
  const double examples = static_cast<double>(result.global_batch_size) / static_cast<double>(workers);
  for (const std::vector<double>& step : run.steps) {
    result.step_numbers.push_back(step[0]);
    result.losses.push_back(step[2]);
    if (examples > 0) {
      result.step_seconds.push_back(examples / std::max(step[1], 0.05));  // the least that prints above 0.0
    }
  }
  if (run.saw_non_finite_loss &&
      std::ranges::count(result.warnings, "non_finite_loss", &Warning::code) == 0) {
    result.warnings.push_back({.code = "non_finite_loss", .message = "the loss is not finite at some step."});
  }
  // Ties count as hits, so only a dead network gets every random label right.
  if (result.fact("input") == "synthetic" && !run.steps.empty() &&
      std::ranges::all_of(run.steps, [](const std::vector<double>& step) { return step[3] == 1; })) {
    result.warnings.push_back({.code = "constant_logits", .message = "every random label counts as a hit."});
  }
  if (run.has_total) {
    if (stops_early(run)) {
      result.fault =
          formatted("its log ends at step {} of {}", run.steps.back()[0], result.fact("num_batches"));
    }
  } else if (run.training_ended && !run.steps.empty()) {
    // Such a run prints no total, but a step line is the mean of all steps so far.
    result.images_per_second = run.steps.back()[1] * static_cast<double>(workers);
  } else if (run.steps.empty()) {
    result.fault = "its log ends before any speed is printed";
  } else {
    result.fault = formatted("its log ends without a total, at step {} and {} images/sec",
                             run.steps.back()[0], run.steps.back()[1]);
  }
  return result;
}

}  // namespace cnnbench
