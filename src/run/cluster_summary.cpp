#include "run/cluster_summary.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/format.h"
#include "base/text.h"
#include "measure/disturbance.h"

namespace cnnbench {
namespace {

struct WorkerReport {
  double images = 0;
  double seconds = 0;
  std::string disturbance;
  std::vector<ReplicaFacts> replicas;
};

WorkerReport own_report(Run& run, double barrier_seconds) {
  const Timings& timings = run.result.timings;
  Stage& stage = run.workload.main();
  Replicas& replicas = run.workload.replicas();
  const int64_t steps = std::ssize(timings.step_seconds);
  const auto mean = [&](double seconds) {
    return seconds / static_cast<double>(std::max<int64_t>(steps, 1));
  };
  WorkerReport report{.images = static_cast<double>(
                          steps * stage.shape.examples * stage.step.batches_per_step - timings.padding),
                      .seconds = timings.seconds,
                      .disturbance = disturbance_of(run.result).value_or("")};
  for (int replica = 0; replica < replicas.size(); ++replica) {
    report.replicas.push_back(
        {.name = replicas.name(replica),
         .place = replicas.place(replica),
         .step_seconds =
             mean(std::accumulate(timings.step_seconds.begin(), timings.step_seconds.end(), barrier_seconds)),
         .compute_seconds = mean(stage.compute_seconds(replica)),
         .input_wait_seconds = mean(timings.input_wait_seconds),
         .own_standard_error = stage.own_standard_error(replica)});
  }
  return report;
}

std::string format_report(const WorkerReport& report) {
  std::string text = formatted("{}\n{}\n{}", report.images, report.seconds, report.disturbance);
  for (const ReplicaFacts& replica : report.replicas) {
    text += formatted("\n{}\n{}\n{}\n{}\n{}\n{}", replica.name, replica.place, replica.step_seconds,
                      replica.compute_seconds, replica.input_wait_seconds, replica.own_standard_error);
  }
  return text;
}

WorkerReport parse_report(const std::string& text, int64_t worker) {
  const std::vector<std::string> lines = split(text, '\n');
  const auto number = [&](size_t line) {
    const std::string& digits = lines.at(line);
    double value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);  // unlike strtod, in any locale
    return value;
  };
  WorkerReport report{.images = number(0), .seconds = number(1), .disturbance = lines.at(2)};
  for (size_t line = 3; line < lines.size(); line += 6) {
    report.replicas.push_back(
        {.name = lines.at(line),
         .worker = worker,
         .place = lines.at(line + 1),
         .step_seconds = number(line + 2),
         .compute_seconds = number(line + 3),
         .input_wait_seconds = number(line + 4),
         .exchange_seconds = std::max(number(line + 2) - number(line + 3) - number(line + 4), 0.0),
         .own_standard_error = number(line + 5)});
  }
  return report;
}

void describe_updates(Run& run, ClusterFacts& facts) {
  Stage& stage = run.workload.main();
  facts.method = stage.updater(0).description();
  if (stage.step.forward_only) {
    return;
  }
  const auto steps = static_cast<double>(std::max<size_t>(run.result.timings.step_seconds.size(), 1));
  for (const BucketTime& bucket : stage.updater(0).times().buckets) {
    // The times are from the start of a step's last batch.
    const auto batches = static_cast<double>(stage.step.batches_per_step);
    const double earlier_batches = stage.compute_seconds(0) * (batches - 1) / batches;
    facts.buckets.push_back(
        {.bytes = bucket.bytes, .ready_seconds = (earlier_batches + bucket.ready_seconds) / steps});
  }
  facts.learning_rate = run.config.rate(std::max<int64_t>(stage.trainer->global_step() - 1, 0));
  if (run.config.update.kind == UpdateRule::Kind::kSum) {
    facts.rate_factor = static_cast<double>(facts.replicas.size());
  } else if (run.config.update.kind == UpdateRule::Kind::kServers) {
    facts.rate_factor = static_cast<double>(facts.workers);
  }
}

}  // namespace

StepResult combine_workers(const Job& job, const StepResult& own) {
  std::vector<StepResult> parts;
  for (const std::string& text : job.gather({reinterpret_cast<const char*>(&own), sizeof own})) {
    text.copy(reinterpret_cast<char*>(&parts.emplace_back()), sizeof(StepResult));
  }
  return combine(parts);
}

std::optional<ClusterFacts> gather_cluster_facts(Run& run, double barrier_seconds) {
  run.watchers.tell(&Watcher::timing_ends, run.result);
  if (run.config.job.is_alone() && run.config.replicas == 1) {
    return std::nullopt;
  }
  ClusterFacts facts{.synchronous = run.config.update.synchronous,
                     .workers = run.config.job.workers,
                     .servers = run.config.update.kind == UpdateRule::Kind::kServers
                                    ? std::ssize(run.config.job.server_hosts)
                                    : 0,
                     .exchanges = run.config.update.kind != UpdateRule::Kind::kOwn};
  double images = 0;
  double longest_seconds = 0;
  for (const std::string& text : run.job.gather(format_report(own_report(run, barrier_seconds)))) {
    const WorkerReport report = parse_report(text, std::ssize(facts.worker_images_per_second));
    facts.worker_images_per_second.push_back(report.images > 0 ? report.images / report.seconds : 0);
    facts.replicas.insert(facts.replicas.end(), report.replicas.begin(), report.replicas.end());
    if (!report.disturbance.empty()) {
      facts.disturbances.push_back(formatted("On {}: {}", report.replicas.at(0).name, report.disturbance));
    }
    images += report.images;
    longest_seconds = std::max(longest_seconds, report.seconds);
  }
  if (images == 0) {
    return std::nullopt;
  }
  // Workers that do not wait for each other end up to a step apart, which is no loss in a long run.
  const std::vector<double>& rates = facts.worker_images_per_second;
  facts.images_per_second =
      facts.synchronous ? images / longest_seconds : std::accumulate(rates.begin(), rates.end(), 0.0);
  describe_updates(run, facts);
  return facts;
}

}  // namespace cnnbench
