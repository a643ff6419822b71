#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "measure/verdict.h"
#include "run/run.h"

namespace cnnbench::run {
namespace {

struct WorkerReport {
  double images = 0;
  double seconds = 0;
  std::string disturbance;
  std::vector<measure::ReplicaFacts> replicas;

  static auto fields(auto& self) {
    return std::tie(self.images, self.seconds, self.disturbance, self.replicas);
  }
};

WorkerReport own_report(const StepLoop& loop, const measure::Result& result, int64_t worker,
                        double barrier_seconds) {
  const measure::Timings& timings = result.timings;
  const training::StepConfig& step = loop.planned().step;
  const Devices& replicas = loop.devices();
  const int64_t steps = std::ssize(timings.step_seconds);
  const auto mean = [&](double seconds) {
    return seconds / static_cast<double>(std::max<int64_t>(steps, 1));
  };
  WorkerReport report{
      .images = static_cast<double>(steps * step.batch_size * replicas.size() * step.batches_per_step -
                                    timings.padding),
      .seconds = timings.seconds,
      .disturbance = measure::disturbance_of(result).value_or("")};
  for (int replica = 0; replica < replicas.size(); ++replica) {
    measure::ReplicaFacts own{.name = replicas.name(replica),
                              .worker = worker,
                              .place = replicas.place(replica),
                              .step_seconds = mean(std::accumulate(
                                  timings.step_seconds.begin(), timings.step_seconds.end(), barrier_seconds)),
                              .compute_seconds = mean(loop.compute_seconds(replica)),
                              .input_wait_seconds = mean(timings.input_wait_seconds),
                              .own_standard_error = loop.own_standard_error(replica)};
    own.exchange_seconds = std::max(own.step_seconds - own.compute_seconds - own.input_wait_seconds, 0.0);
    report.replicas.push_back(std::move(own));
  }
  return report;
}

void describe_updates(const StepLoop& loop, const measure::Result& result, measure::ClusterFacts& facts) {
  const LoopPlan& plan = loop.planned();
  facts.method = loop.replica().exchange().description();
  if (plan.step.forward_only) {
    return;
  }
  const auto steps = static_cast<double>(std::max<size_t>(result.timings.step_seconds.size(), 1));
  for (const training::ExchangeTimes::Bucket& bucket : loop.replica().exchange().times().buckets) {
    // The times are from the start of a step's last batch.
    const auto batches = static_cast<double>(plan.step.batches_per_step);
    const double earlier_batches = loop.compute_seconds(0) * (batches - 1) / batches;
    facts.buckets.push_back(
        {.bytes = bucket.bytes, .ready_seconds = (earlier_batches + bucket.ready_seconds) / steps});
  }
  facts.learning_rate = plan.learning_rate(std::max<int64_t>(loop.replica().global_step() - 1, 0));
  if (plan.update.kind == training::UpdateRule::Kind::kSum) {
    facts.rate_factor = static_cast<double>(facts.replicas.size());
  } else if (plan.update.kind == training::UpdateRule::Kind::kServers) {
    facts.rate_factor = static_cast<double>(facts.workers);
  }
}

// Empty for a lone replica, or if nobody has timed a step.
std::optional<measure::ClusterFacts> gather_cluster_facts(const StepLoop& loop, const JobConfig& job,
                                                          const measure::Result& result,
                                                          double barrier_seconds) {
  const LoopPlan& plan = loop.planned();
  if (job.is_alone() && loop.devices().size() == 1) {
    return std::nullopt;
  }
  measure::ClusterFacts facts{
      .synchronous = plan.update.synchronous,
      .workers = job.workers,
      .servers = plan.update.kind == training::UpdateRule::Kind::kServers ? std::ssize(job.server_hosts) : 0,
      .exchanges = plan.update.kind != training::UpdateRule::Kind::kOwn};
  double images = 0;
  double longest_seconds = 0;
  for (const WorkerReport& report : loop.job().gather(own_report(loop, result, job.task, barrier_seconds))) {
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
  describe_updates(loop, result, facts);
  return facts;
}

}  // namespace

void report_timings(Run& run, measure::Timings timings, double barrier_seconds) {
  run.result.timings = std::move(timings);
  run.watchers.tell(&Watcher::timing_ends, run.result);
  run.result.cluster = gather_cluster_facts(run.main(), run.config.job, run.result, barrier_seconds);
}

}  // namespace cnnbench::run
