#include "report/cluster_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/text.h"
#include "report/json_values.h"
#include "report/titled_lines.h"

namespace cnnbench {
namespace {

std::string worker_rates(const ClusterFacts& cluster) {
  constexpr size_t kMostListed = 8;
  const std::vector<double>& rates = cluster.worker_images_per_second;
  if (rates.size() > kMostListed) {
    return formatted("{:.2f} to {:.2f}", std::ranges::min(rates), std::ranges::max(rates));
  }
  std::vector<std::string> words;
  words.reserve(rates.size());
  for (const double rate : rates) {
    words.push_back(formatted("{:.2f}", rate));
  }
  return join(words, ", ");
}

std::string rate_sentence(const ClusterFacts& cluster) {
  const double rate = *cluster.learning_rate;
  if (cluster.rate_factor == 1) {
    return formatted("{:.4g} at the last step, and that is the effective rate", rate);
  }
  return formatted("{:.4g} at the last step, on {}: an effective rate of {:.4g} on their mean", rate,
                   cluster.servers > 0 ? formatted("each of {} workers' gradients in turn", cluster.workers)
                                       : formatted("the sum of {} gradients", cluster.replicas.size()),
                   rate * cluster.rate_factor);
}

}  // namespace

nlohmann::ordered_json cluster_json(const Result& result) {
  const ClusterFacts& cluster = *result.cluster;
  nlohmann::ordered_json json;
  json["method"] = cluster.method;
  json["synchronous"] = cluster.synchronous;
  json["workers"] = cluster.workers;
  json["servers"] = cluster.servers;
  json["worker_images_per_sec"] = cluster.worker_images_per_second;
  for (const ReplicaFacts& replica : cluster.replicas) {
    nlohmann::ordered_json& entry = json["replicas"].emplace_back();
    entry["name"] = replica.name;
    entry["worker"] = replica.worker;
    entry["place"] = replica.place;
    entry["step_seconds"] = replica.step_seconds;
    entry["compute_seconds"] = replica.compute_seconds;
    entry["input_wait_seconds"] = replica.input_wait_seconds;
    entry["exchange_seconds"] = replica.exchange_seconds;
  }
  json["slowest"] = cluster.slowest().name;
  json["exposed_communication_seconds"] = cluster.exposed_communication_seconds();
  json["buckets"] = nlohmann::ordered_json::array();
  for (const BucketFacts& bucket : cluster.buckets) {
    nlohmann::ordered_json& entry = json["buckets"].emplace_back();
    entry["bytes"] = bucket.bytes;
    entry["ready_seconds"] = bucket.ready_seconds;
  }
  json["learning_rate"] = value_or_null(cluster.learning_rate);
  json["effective_learning_rate"] = value_or_null(
      cluster.learning_rate ? std::optional(*cluster.learning_rate * cluster.rate_factor) : std::nullopt);
  json["weights_agree"] = value_or_null(cluster.weights_agree);
  return json;
}

// Never says "images/sec", which scripts look for in both streams at once.
std::string format_cluster_summary(const Result& result) {
  const ClusterFacts& cluster = *result.cluster;
  TitledLines lines;
  lines.add("Exchange:",
            cluster.method + (cluster.synchronous ? "" : "; the workers do not wait for each other"));
  if (cluster.workers > 1) {
    lines.add("Workers:", formatted("{} images a second each; the total is that of all {}",
                                    worker_rates(cluster), cluster.workers));
  }
  const ReplicaFacts& slowest = cluster.slowest();
  if (cluster.replicas.size() > 1) {
    lines.add(
        "Slowest:",
        formatted("{} on {}, with {:.1f} ms of its own work a step; the fastest takes {:.1f} ms",
                  slowest.name, slowest.place, 1e3 * slowest.own_seconds(),
                  1e3 * std::ranges::min(cluster.replicas, {}, &ReplicaFacts::own_seconds).own_seconds()));
  }
  if (cluster.exchanges) {
    const double exposed = cluster.exposed_communication_seconds();
    lines.add("Not hidden:", formatted("{:.1f} ms of communication a step ({:.1f}%)", 1e3 * exposed,
                                       100 * exposed / slowest.step_seconds));
  }
  if (cluster.learning_rate) {
    lines.add("Rate:", rate_sentence(cluster));
  }
  if (cluster.weights_agree.value_or(false)) {
    lines.add("Weights:", formatted("the same bits on all {} replicas", cluster.replicas.size()));
  }
  return lines.text();
}

}  // namespace cnnbench
