#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/text.h"
#include "flags/checkpoints.h"
#include "flags/cluster.h"
#include "formats/input_file.h"
#include "formats/json_nesting.h"

namespace cnnbench::flags {
namespace {

struct TfTask {
  std::vector<std::string> workers;  // the chief first
  std::vector<std::string> servers;
  std::string job;  // empty if it is neither a worker nor a server
  int64_t index = 0;
};

[[noreturn]] void refuse_sparse_cluster() {
  throw UsageError(
      "TF_CONFIG describes a sparse cluster, as a TFJob with enableDynamicWorker does, but each task must "
      "know every host from the start. Set enableDynamicWorker to false, or give --job_name='' to run "
      "alone.");
}

// Generators write null for what they leave out.
nlohmann::json tf_field(const nlohmann::json& object, const std::string& key,
                        const nlohmann::json& otherwise) {
  const nlohmann::json value = object.value(key, nlohmann::json());
  return value.is_null() ? otherwise : value;
}

std::vector<std::string> tf_hosts(const nlohmann::json& cluster, const std::string& kind) {
  const nlohmann::json listed = tf_field(cluster, kind, nlohmann::json::array());
  if (listed.is_object()) {  // TensorFlow's own sparse form, by task index
    refuse_sparse_cluster();
  }
  auto hosts = listed.get<std::vector<std::string>>();
  for (std::string& host : hosts) {
    host = std::string(trim(host));
  }
  return hosts;
}

// TensorFlow also takes it in quotes, as templates write it.
int64_t tf_index(const nlohmann::json& index) {
  // As a real, since the library would wrap a large number round to a small index.
  const double number = index.is_string()
                            ? static_cast<double>(parse_integer(trim(index.get<std::string>())).value_or(-1))
                        : index.is_number() ? index.get<double>()
                                            : -1;
  if (number < 0 || number > std::numeric_limits<int32_t>::max() || number != std::trunc(number)) {
    throw FlagSyntaxError(formatted("{} is no index of a task.", index.dump()));
  }
  return static_cast<int64_t>(number);
}

// A misspelt kind of task would run alone, and print its own speed as the job's.
void require_known_kind(const std::string& kind) {
  constexpr std::string_view kKinds[] = {"chief",     "master", "worker",     "ps",
                                         "evaluator", "eval",   "tensorboard"};
  if (std::ranges::count(kKinds, kind) == 0) {
    throw FlagSyntaxError(
        formatted("{} is no kind of task. A job consists of chief or master, worker and ps.",
                  nlohmann::json(kind).dump()));
  }
}

// Without the library's "[json.exception.parse_error.101] ".
std::string_view json_complaint(std::string_view message) {
  const size_t end = message.find("] ");
  return end == std::string_view::npos ? message : message.substr(end + 2);
}

TfTask parse_tf_task(std::string_view text) {
  formats::require_shallow_json(text);
  const nlohmann::json json = nlohmann::json::parse(text);
  const nlohmann::json cluster = tf_field(json, "cluster", nlohmann::json::object());
  const nlohmann::json own = tf_field(json, "task", nlohmann::json::object());
  const std::string type = tf_field(own, "type", "");
  const int64_t index = tf_index(tf_field(own, "index", 0));
  TfTask task{.job = type == "ps" ? type : "", .index = index};
  for (const char* kind : {"chief", "master", "worker"}) {
    if (type == kind) {
      task.job = "worker";
      task.index += std::ssize(task.workers);
    }
    std::ranges::copy(tf_hosts(cluster, kind), std::back_inserter(task.workers));
  }
  task.servers = tf_hosts(cluster, "ps");  // after the workers: a sparse cluster without servers has null
  // Else every task would run alone, and print its own speed as the job's.
  if (cluster.empty() && json.contains("sparseCluster") && !task.job.empty()) {
    refuse_sparse_cluster();
  }
  if (type.empty() && task.workers.size() + task.servers.size() > 1) {
    throw FlagSyntaxError("it lists a cluster, but no type for this task.");
  }
  if (!cluster.empty() && !type.empty()) {
    require_known_kind(type);
    // Past the end of its own list, a chief would pass for a worker.
    if (const int64_t listed = std::ssize(tf_hosts(cluster, type)); !task.job.empty() && index >= listed) {
      throw FlagSyntaxError(formatted(
          "this task is {} {}, counted from 0, but the cluster lists {} of that kind.", type, index, listed));
    }
  }
  for (const auto& [kind, hosts] : cluster.items()) {
    if (!hosts.empty() && task.workers.size() + task.servers.size() <= 1) {
      require_known_kind(kind);
    }
  }
  return task;
}

}  // namespace

std::optional<std::string> adopt_tf_config(std::string_view text, FlagValues& flags) {
  if (trim(text).empty() || flags.given(kJobName) || flags[kEval]) {
    return std::nullopt;
  }
  if (updates_by(flags,
                 {VariableUpdate::kReplicated, VariableUpdate::kIndependent, VariableUpdate::kHorovod})) {
    return formatted("TF_CONFIG has no effect with {}, which uses no host lists.",
                     flags.argument(kVariableUpdate));
  }
  constexpr const char* kRemedy = "Correct or unset it, or give --job_name='' to run alone.";
  try {
    const TfTask task = parse_tf_task(text);
    if (task.workers.size() + task.servers.size() <= 1) {
      return std::nullopt;
    }
    if (task.job.empty()) {
      return "TF_CONFIG makes this task neither a worker nor a ps, so it runs alone.";
    }
    std::vector<std::string> arguments;
    const std::pair<const Flag*, std::string> settings[] = {{&kJobName, task.job},
                                                            {&kTaskIndex, std::to_string(task.index)},
                                                            {&kWorkerHosts, join(task.workers, ",")},
                                                            {&kPsHosts, join(task.servers, ",")}};
    for (const auto& [flag, value] : settings) {
      flags.parse(*flag, value);
      arguments.push_back(flags.argument(*flag));
    }
    return formatted("TF_CONFIG gives {}. --job_name='' would run alone.", join(arguments, " "));
  } catch (const nlohmann::json::exception& error) {
    throw UsageError(
        formatted("TF_CONFIG describes no cluster: {}. {}", json_complaint(error.what()), kRemedy));
  } catch (const formats::FormatError& fault) {
    throw UsageError(formatted("TF_CONFIG describes no cluster: {}. {}", fault.what(), kRemedy));
  } catch (const FlagSyntaxError& error) {
    throw UsageError(formatted("TF_CONFIG: {} {}", error.what(), kRemedy));
  }
}

}  // namespace cnnbench::flags
