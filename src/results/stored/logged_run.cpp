#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/text.h"
#include "models/model.h"
#include "results/stored/console_log.h"
#include "results/stored/stored_result.h"

namespace cnnbench::results {
namespace {

std::string header_value(const Facts& header, const char* title) {
  const auto found = header.find(title);
  return found == header.end() ? "" : found->second;
}

// Python 3 printed the batch of a device as "64.0" for a while. 0 if it is no count.
int64_t logged_count(const std::string& text) {
  const double count = std::strtod(text.c_str(), nullptr);
  return count >= 1 && count < 1e12 ? std::llround(count) : 0;
}

int64_t header_count(const Facts& header, const char* title) {
  return logged_count(header_value(header, title));
}

bool header_mentions(const Facts& header, const char* title, const char* part) {
  return lower_case(header_value(header, title)).find(part) != std::string::npos;
}

// "forward-only", "forward only" and "BenchmarkMode.FORWARD_ONLY" have all been printed.
std::string mode_in(const Facts& header) {
  const auto has = [&](const char* part) { return header_mentions(header, "Mode", part); };
  if (has("forward")) {
    return "forward_only";
  }
  if (has("eval")) {
    return has("train") ? "training_and_evaluation" : "evaluation";
  }
  return has("train") ? "training" : header_value(header, "Mode");
}

const models::Model* model_of(const EchoedCommand& command) {
  const std::string name = command.value("model", "trivial");
  const bool cifar = command.value("data_name") == "cifar10" ||
                     command.value("data_dir").find("cifar10") != std::string::npos;
  const models::Model* model = models::find_model(cifar ? "cifar10" : "imagenet", name);
  return model != nullptr ? model : models::find_model("cifar10", name);
}

// The lines that this command's header would have had, as far as the command shows them.
Facts header_of_command(const EchoedCommand& command) {
  Facts header;
  const models::Model* model = model_of(command);
  set_fact(header, "Model",
           model == nullptr              ? command.value("model")
           : model->printed_name.empty() ? model->name
                                         : model->printed_name);
  const std::string usual_batch = model == nullptr ? "" : std::to_string(model->default_batch_size);
  set_fact(header, "per device",
           command.value("batch_size", "0") == "0" ? usual_batch : command.value("batch_size"));
  const bool evaluates = std::ranges::any_of(
      command.values, [](const auto& flag) { return flag.first.starts_with("eval_during_training"); });
  set_fact(header, "Mode",
           command.value("eval") == "true"           ? "evaluation"
           : command.value("forward_only") == "true" ? "forward only"
           : evaluates                               ? "training + evaluation"
           : command.complete                        ? "training"
                                                     : "");
  if (command.complete && model != nullptr) {
    header["Dataset"] = model->dataset + (command.values.contains("data_dir") ? "" : " (synthetic)");
  }
  set_fact(header, "Data format", command.value("data_format", "NCHW"));
  set_fact(header, "Optimizer", command.value("optimizer", "sgd"));
  set_fact(header, "Variables", command.value("variable_update", "parameter_server"));
  set_fact(header, "Num batches", command.value("num_batches"));
  set_fact(header, "batches accumulated per step", command.value("gradient_accumulation_steps"));
  set_fact(header, "Sync", command.value("cross_replica_sync") == "false" ? "False" : "");
  return header;
}

// A command whose own run failed at once is followed by the header of another.
bool could_have_printed(const EchoedCommand& command, const Facts& header) {
  if (header.contains("Model") && command.program == EchoedCommand::Program::kOther) {
    return false;  // a wrapper may have passed on anything
  }
  if (header.contains("cnnbench") && command.program == EchoedCommand::Program::kOriginal) {
    return true;  // cnnbench under the old script's name, whose header lacks nothing
  }
  const Facts own = header_of_command(command);
  const std::string model = header_value(header, "Model");
  const int64_t batch = header_count(header, "per device");
  const bool other_model = command.values.contains("model") && model_of(command) != nullptr &&
                           !model.empty() && model != own.at("Model") && model != command.value("model");
  const int64_t own_batch = logged_count(command.value("batch_size"));
  return !other_model && (batch == 0 || own_batch == 0 || batch == own_batch);
}

// The command that started the run. It shows nothing if there is none, or if it may be any of several.
const EchoedCommand& command_of(const LoggedRun& run) {
  static const EchoedCommand kUnknown{.program = EchoedCommand::Program::kOther, .complete = false};
  if (run.commands == nullptr) {
    return kUnknown;
  }
  EchoedCommands fitting = *run.commands;
  std::erase_if(fitting, [&](const auto& command) { return !could_have_printed(*command, run.header); });
  // A shell may show a line both before and after it has filled in the variables.
  const auto is_plain = [](const auto& command) {
    return command->complete && command->arguments.size() == command->values.size();
  };
  if (std::ranges::any_of(fitting, is_plain)) {
    std::erase_if(fitting, std::not_fn(is_plain));
  }
  const auto work = [](const auto& command) {
    Facts values = command->values;
    values.erase("task_index");
    values.erase("job_name");
    return values;
  };
  const bool agree = std::ranges::all_of(fitting, [&](const auto& command) {
    return command == fitting.front() || work(command) == work(fitting.front());
  });
  return !fitting.empty() && agree ? *fitting.front() : kUnknown;
}

int64_t listed_workers(const std::string& hosts) {
  return hosts.empty() ? 0 : std::ranges::count(hosts, ',') + 1;
}

// A step line counts the examples of its own worker, and the total those of all. Their ratio is the number of
// workers only while it is small enough for the workers' differences not to add up to another one.
int64_t workers_by_speed(const LoggedRun& run) {
  if (run.steps.empty() || run.totals.empty()) {
    return 0;
  }
  const double ratio = run.totals.front() / run.steps.back()[1];
  const double most = header_value(run.header, "Sync") == "False" ? 8.5 : 32.5;
  if (ratio < 1.5) {
    return 1;
  }
  return ratio < most && std::abs(ratio - std::round(ratio)) <= 0.25 ? std::llround(ratio) : 0;
}

// How a job is made up. Each is 0 if unknown.
struct JobSize {
  int64_t workers = 0;  // that each print steps
  int64_t global_batch = 0;
};

JobSize size_from_header(const LoggedRun& run, const EchoedCommand& command) {
  const int64_t global = header_count(run.header, "Batch size");
  const int64_t replicas = global / header_count(run.header, "per device") /
                           std::max<int64_t>(1, header_count(run.header, "batches accumulated per step"));
  // Under Horovod the header lists the devices of all ranks.
  if (header_mentions(run.header, "Devices", "horovod") ||
      header_value(run.header, "Variables") == "horovod") {
    return {std::max<int64_t>(1, replicas), global};
  }
  const int64_t workers = run.devices == 0 ? 1 : std::max<int64_t>(1, replicas / run.devices);
  if (workers > 1 || run.header.contains("Num batches") || !header_mentions(run.header, "Devices", "/job:") ||
      header_value(run.header, "Variables") == "distributed_all_reduce") {
    return {workers, global};
  }
  // Until December 2017, a cluster's "global" batch was one worker's, though the total was that of all.
  const int64_t listed = listed_workers(command.value("worker_hosts"));
  const int64_t unlisted = listed > 0 ? listed : workers_by_speed(run);
  return {unlisted, global * unlisted};
}

JobSize size_from_command(const LoggedRun& run, const EchoedCommand& command, const Facts& header) {
  const std::string update = header_value(header, "Variables");
  int64_t workers = update == "horovod" ? command.ranks : listed_workers(command.value("worker_hosts"));
  if (workers == 0) {
    const bool in_cluster =
        update == "horovod" || command.values.contains("job_name") || command.values.contains("worker_hosts");
    const bool alone =
        !in_cluster && (run.steps.empty() || run.totals.empty() ||
                        (command.complete && command.program == EchoedCommand::Program::kOriginal));
    workers = alone ? 1 : workers_by_speed(run);
  }
  const double global =
      static_cast<double>(header_count(header, "per device")) *
      static_cast<double>(logged_count(command.value("num_gpus", "1")) * workers) *
      static_cast<double>(std::max<int64_t>(1, header_count(header, "batches accumulated per step")));
  return {update == "distributed_all_reduce" ? 1 : workers, global < 1e15 ? std::llround(global) : 0};
}

// A run's header, with the gaps filled from its command.
struct RunDescription {
  explicit RunDescription(const LoggedRun& run) : command(command_of(run)), header(run.header) {
    const bool has_batch = header_count(header, "per device") > 0 && header_count(header, "Batch size") > 0;
    if (!header.contains("cnnbench")) {
      header.merge(header_of_command(command));
    }
    size = has_batch ? size_from_header(run, command) : size_from_command(run, command, header);
    if (size.global_batch == 0 && size.workers == 1 && header_count(header, "Batch size") > 0) {
      size.global_batch = header_count(header, "Batch size");
    }
  }

  const EchoedCommand& command;
  Facts header;
  JobSize size;
};

// Horovod's own fork of 2017 lists 'horovod:0', which names no kind of device.
std::string device_of(const LoggedRun& run, const EchoedCommand& command) {
  if (header_mentions(run.header, "Devices", "pu:")) {
    return device_kind(header_value(run.header, "Devices"));
  }
  const std::string asked =
      lower_case(command.value("device", command.program == EchoedCommand::Program::kOriginal ? "gpu" : ""));
  return asked == "cpu" || asked == "gpu" ? asked : run.gpu.empty() ? "" : "gpu";
}

std::string precision_of(const LoggedRun& run, const EchoedCommand& command, bool ours) {
  if (run.header.contains("Precision") || (ours && run.headers > 0)) {
    return run.header.contains("Precision") ? header_value(run.header, "Precision") : "fp32";
  }
  const std::string half = command.value("use_fp16", "false");
  return half == "true" ? "fp16" : command.value("precision", half == "false" ? "fp32" : "");
}

void adopt_header(const LoggedRun& run, const RunDescription& described, StoredResult& result) {
  const auto& [command, header, size] = described;
  Facts& config = result.configuration;
  const bool ours = header.contains("cnnbench") || command.program == EchoedCommand::Program::kOurs;
  adopt_arguments(command.arguments, result);
  const std::string model = header_value(header, "Model");
  set_fact(config, "model", model == "lenet" ? "lenet5" : model);
  set_fact(config, "mode", mode_in(header));
  if (const std::string dataset = header_value(header, "Dataset"); !dataset.empty()) {
    const size_t end = dataset.find(" (");
    config["dataset"] = dataset.substr(0, end);
    config["input"] = end == std::string::npos          ? "files"
                      : dataset.ends_with("(replayed)") ? "replayed"
                                                        : "synthetic";
  }
  set_fact(config, "data_format", header_value(header, "Data format"));
  set_fact(config, "optimizer", header_value(header, "Optimizer"));
  set_fact(config, "variable_update", header_value(header, "Variables"));
  if (const std::string spec = header_value(header, "AllReduce"); spec != "None") {
    set_fact(config, "--all_reduce_spec", spec);
  }
  set_fact(config, "--nocross_replica_sync", header_value(header, "Sync") == "False" ? "given" : "");
  set_fact(config, "--staged_vars", header_value(header, "Staged vars") == "True" ? "given" : "");
  set_fact(config, "precision", precision_of(run, command, ours));
  if (!ours && !model.empty()) {
    config["engine"] = "tf_cnn_benchmarks";
  }
  set_fact(config, "device", device_of(run, command));
  adopt_batch(header_count(header, "per device"), size.global_batch,
              header_count(header, "batches accumulated per step"), result);
  if (size.workers != 1) {
    config["workers"] = size.workers == 0 ? "unknown" : std::to_string(size.workers);
  }
  set_fact(result.procedure, "num_batches", header_value(header, "Num batches"));
  set_fact(result.hardware, "gpu", result.fact("device") == "cpu" ? "" : run.gpu);
  set_fact(result.software, "TensorFlow", header_value(header, "TensorFlow"));
  set_fact(result.software, "cnnbench", header_value(header, "cnnbench"));
  set_fact(result.software, "engine_description", header_value(header, "Engine"));
}

void adopt_steps(const LoggedRun& run, int64_t workers, StoredResult& result) {
  const double examples =
      workers == 0 ? 0 : static_cast<double>(result.global_batch_size) / static_cast<double>(workers);
  for (const std::array<double, 4>& step : run.steps) {
    result.step_numbers.push_back(step[0]);
    result.losses.push_back(step[2]);
    if (examples > 0) {
      result.step_seconds.push_back(examples / std::max(step[1], 0.05));  // the least that prints above 0.0
    }
  }
}

void adopt_warnings(const LoggedRun& run, StoredResult& result) {
  result.warnings = run.warnings;
  if (run.saw_non_finite_loss && !result.has_warning("non_finite_loss")) {
    result.warnings.push_back({.code = "non_finite_loss", .message = "the loss is not finite at some step."});
  }
  // Ties count as hits, so only a dead network gets every random label right.
  if (result.fact("input") == "synthetic" && !run.steps.empty() &&
      std::ranges::all_of(run.steps, [](const std::array<double, 4>& step) { return step[3] == 1; })) {
    result.warnings.push_back({.code = "constant_logits", .message = "every random label counts as a hit."});
  }
}

// cnnbench prints a total even when interrupted, and says so only on standard error. Without that stream,
// which also has the "Engine" line, a run that stopped early for any reason cannot be trusted.
bool stops_early(const LoggedRun& run, const EchoedCommand& command) {
  constexpr double kUnlimitedSteps = 1e9;
  const auto planned = static_cast<double>(header_count(run.header, "Num batches"));
  if (!run.header.contains("cnnbench") || run.headers == 0 || run.header.contains("Engine") ||
      run.steps.empty() || planned >= kUnlimitedSteps) {
    return false;
  }
  const double display_every = run.steps.size() > 1
                                   ? run.steps[1][0]
                                   : static_cast<double>(logged_count(command.value("display_every", "10")));
  const double last = run.steps.size() > 1 ? run.steps.back()[0] : 0;
  return display_every > 0 && last + display_every <= planned;
}

// For a process that printed no total.
void adopt_last_step(const LoggedRun& run, const RunDescription& described, StoredResult& result) {
  if (run.training_ended && run.header.contains("Training")) {
    result.images_per_second = std::strtod(header_value(run.header, "Training").c_str(), nullptr);
  } else if (run.steps.empty() || !run.totals.empty()) {
    result.fault = "its log ends before any speed is printed";
  } else if (!run.training_ended) {
    result.fault = formatted("its log ends without a total, at step {} and {} images/sec",
                             run.steps.back()[0], run.steps.back()[1]);
  } else if (described.size.workers == 0 || described.command.values.contains("display_perf_ewma")) {
    result.fault = "it prints no total, and its step lines do not give the mean speed of the whole job";
  } else {
    // A run that also evaluates prints no total, but a step line is the mean of all steps so far.
    result.images_per_second = run.steps.back()[1] * static_cast<double>(described.size.workers);
  }
}

JobShare share_of(const LoggedRun& run, const RunDescription& described) {
  JobShare share = run.share;
  share.workers = described.size.workers;
  share.asynchronous = header_value(described.header, "Sync") == "False";
  share.launch = described.command.ranks > 0 ? share.launch : 0;
  if (const std::string task = described.command.value("task_index"); share.tasks.empty() && !task.empty()) {
    share.tasks.insert(logged_count(task));
  }
  if (share.workers != 1) {
    for (const char* title :
         {"Model", "Mode", "Batch size", "per device", "Optimizer", "Variables", "Sync"}) {
      share.job += header_value(described.header, title) + "\n";
    }
  }
  return share;
}

}  // namespace

void LoggedRun::set_header(std::string_view title, std::string_view value) {
  constexpr size_t kLongestValue = 300;
  header[std::string(title)] = value.substr(0, kLongestValue);
  if (title == "Devices") {
    devices = std::ranges::count(value.substr(0, value.find(']')), ',') + 1;
    if (const size_t task = value.find("/task:"); task != std::string_view::npos) {
      share.tasks.insert(logged_count(std::string(value.substr(task + 6, 9))));
    }
  }
}

int64_t LoggedRun::processes() const {
  return std::max({headers - servers, first_steps, std::ssize(totals)});
}

int64_t LoggedRun::workers() const { return RunDescription(*this).size.workers; }

RunRecords interpret_logged_run(const LoggedRun& run) {
  constexpr int64_t kMostRunsThatShareSteps = 64;
  const RunDescription described(run);
  RunRecord common{.result = {.host = run.host,
                              .unix_seconds = run.unix_seconds,
                              .imported = true,
                              .top_1 = run.top_1,
                              .top_5 = run.top_5},
                   .share = share_of(run, described)};
  adopt_header(run, described, common.result);
  adopt_warnings(run, common.result);
  const int64_t processes = std::max<int64_t>(1, run.processes());
  const int64_t per_job = described.size.workers == 0 ? processes : described.size.workers;
  if (processes <= kMostRunsThatShareSteps * per_job) {
    adopt_steps(run, described.size.workers, common.result);
  }
  RunRecords records;
  for (int64_t first = 0; first < processes; first += per_job) {
    auto& [result, origin, share] = records.emplace_back(common);
    share.processes = std::min(per_job, processes - first);
    if (first >= std::ssize(run.totals)) {
      adopt_last_step(run, described, result);
    } else if (run.mixed) {
      result.fault = "its lines are mixed with those of a different run, and no prefix tells them apart";
    } else {
      result.images_per_second = run.totals[first];
      if (stops_early(run, described.command)) {
        result.fault =
            formatted("its log ends at step {} of {}", run.steps.back()[0], result.fact("num_batches"));
      } else if (share.asynchronous && first + share.processes > std::ssize(run.totals)) {
        result.fault = "one of its workers did not finish";
      }
    }
  }
  // A process that died after its header came before the one that was started in its place.
  std::ranges::stable_partition(
      records, [](const RunRecord& record) { return std::isnan(record.result.images_per_second); });
  return records;
}

}  // namespace cnnbench::results
