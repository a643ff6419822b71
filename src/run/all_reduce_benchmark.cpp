#include "run/all_reduce_benchmark.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/random.h"
#include "base/resources.h"
#include "base/statistics.h"
#include "base/text.h"
#include "cluster/all_reduce.h"
#include "cluster/collectives.h"
#include "cluster/link_speed.h"
#include "engines/engine.h"
#include "report/json_text.h"
#include "report/link_report.h"
#include "report/version.h"
#include "run/devices.h"
#include "run/interruption.h"
#include "run/job.h"
#include "run/record_files.h"
#include "training/exchange/team.h"
#include "training/step_graph.h"

namespace cnnbench::run {
namespace {

// One replica's standard-normal tensors, for timing their all-reduce. Every replica of the team makes the
// same calls.
class AllReduceRig {
 public:
  // With a `link`, the all-reduces go through that, a block for each bucket. It must outlive the rig.
  AllReduceRig(cluster::Team team, engines::DeviceLink* link, const cluster::SumOptions& options,
               const std::vector<int64_t>& elements);

  std::string method() const;
  int64_t buckets() const { return std::ssize(all_reduce_->buckets()); }
  report::SumSpeed speed(double seconds_per_reduction) const;

  // Starts from the first values again, and returns the seconds until every replica has finished so many
  // all-reduces, each of the results of the one before. `ends`, if given, gets the time at which each ended
  // here.
  double time_all_reduces(int64_t count, std::vector<double>* ends = nullptr);
  // Throws a RunError unless the last results are right. If repeated all-reduces have made them overflow or
  // lose precision, it runs one more from the start and checks that.
  void verify();

 private:
  void restore();
  void wait_for_team() const;

  cluster::Team team_;
  engines::DeviceLink* link_;
  cluster::TransferType type_;
  std::unique_ptr<cluster::GradientSum> all_reduce_;
  // The values repeat a table, which each replica enters at another place. That makes the right sums cheap.
  std::vector<float> table_;
  std::vector<float> values_;
  std::vector<std::span<float>> tensors_;
  std::vector<std::span<float>> blocks_;
  int64_t rounds_done_ = 0;
};

constexpr size_t kValueTableSize = 65521;  // a prime, so that no misplaced block lands on its own values

size_t table_offset(int replica) { return static_cast<size_t>(replica) * 7919 % kValueTableSize; }

// By Box and Muller's method.
std::vector<float> standard_normal_table() {
  Random random(0);
  std::vector<float> table(kValueTableSize);
  for (float& value : table) {
    const float radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    value = radius * std::cos(random.uniform(0, 2 * std::numbers::pi_v<float>));
  }
  return table;
}

double rounding_of(cluster::TransferType type) {
  return type == cluster::TransferType::kFp32   ? 0x1p-24
         : type == cluster::TransferType::kFp16 ? 0x1p-11
                                                : 0x1p-8;
}

AllReduceRig::AllReduceRig(cluster::Team team, engines::DeviceLink* link, const cluster::SumOptions& options,
                           const std::vector<int64_t>& elements)
    : team_(team),
      link_(link),
      type_(options.wire),
      all_reduce_(cluster::make_gradient_sum(team, options, elements)),
      table_(standard_normal_table()),
      values_(std::reduce(elements.begin(), elements.end())) {
  float* next = values_.data();
  for (const int64_t count : elements) {
    next += tensors_.emplace_back(next, count).size();
  }
  next = values_.data();
  for (const cluster::Bucket& bucket : all_reduce_->buckets()) {
    next += blocks_.emplace_back(next, bucket.elements).size();
  }
}

std::string AllReduceRig::method() const {
  return link_ == nullptr ? all_reduce_->description() : link_->description();
}

report::SumSpeed AllReduceRig::speed(double seconds_per_reduction) const {
  return {.elements = std::ssize(values_),
          .bytes = std::ssize(values_) * cluster::element_bytes(type_),
          .replicas = training::team_size(team_),
          .seconds = seconds_per_reduction};
}

void AllReduceRig::restore() {
  size_t entry = table_offset(training::team_rank(team_));
  for (size_t done = 0; done < values_.size(); entry = 0) {
    const size_t count = std::min(kValueTableSize - entry, values_.size() - done);
    std::copy_n(&table_[entry], count, &values_[done]);
    done += count;
  }
  if (link_ != nullptr) {
    const std::vector<std::span<const float>> blocks(blocks_.begin(), blocks_.end());
    link_->write_blocks(blocks, type_ != cluster::TransferType::kFp32);
  }
}

void AllReduceRig::wait_for_team() const {
  team_.replicas->check();  // which a barrier of one does not
  cluster::barrier(*team_.replicas);
  if (team_.processes != nullptr) {
    if (team_.replicas->rank() == 0) {
      cluster::barrier(*team_.processes);
    }
    cluster::barrier(*team_.replicas);
  }
}

double AllReduceRig::time_all_reduces(int64_t count, std::vector<double>* ends) {
  restore();
  wait_for_team();
  const Stopwatch time;
  for (rounds_done_ = 0; rounds_done_ < count; ++rounds_done_) {
    if (link_ != nullptr) {
      link_->sum_blocks();
    } else {
      for (size_t bucket = 0; bucket < blocks_.size(); ++bucket) {
        all_reduce_->sum(bucket, tensors_);
      }
    }
    if (ends != nullptr) {
      ends->push_back(time.seconds());
    }
  }
  wait_for_team();
  return time.seconds();
}

void AllReduceRig::verify() {
  const int replicas = training::team_size(team_);
  // After the first sum all replicas are equal, so each further one multiplies by their number.
  if (rounds_done_ > 1 &&
      (type_ != cluster::TransferType::kFp32 || std::pow(replicas, rounds_done_) > 1e30)) {
    time_all_reduces(1);
  }
  const double growth = std::pow(replicas, rounds_done_ - 1);
  const double allowance = static_cast<double>(rounds_done_ * replicas) * rounding_of(type_);
  for (size_t block = 0; link_ != nullptr && block < blocks_.size(); ++block) {
    link_->read_block(block, blocks_[block]);
  }
  std::vector<double> sums(std::min(kValueTableSize, values_.size()));
  std::vector<double> magnitudes(sums.size(), 0x1p-14);  // below which fp16 loses digits
  for (int replica = 0; replica < replicas; ++replica) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const float value = table_[(table_offset(replica) + i) % kValueTableSize];
      sums[i] += value;
      magnitudes[i] += std::abs(value);
    }
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    const size_t entry = i % kValueTableSize;
    if (!(std::abs(values_[i] - growth * sums[entry]) <= growth * allowance * magnitudes[entry])) {
      throw RunError(formatted(
          "the all-reduce is wrong: element {} of replica {} is {:g} and not {:g}, by {}. Check the "
          "memory and the network, or try another --all_reduce_spec.",
          i, training::team_rank(team_), values_[i], growth * sums[entry], method()));
    }
  }
}

// In the order that their gradients get ready.
std::vector<int64_t> trainable_sizes(const models::Model& model) {
  constexpr int64_t kClassesInTheOriginal = 1001;  // whatever the data set
  const training::StepConfig step{.batch_size = 1,
                                  .classes = model.classes > 0 ? model.classes : kClassesInTheOriginal};
  const graph::Graph graph = training::build_step_graph(model, step).graph;
  std::vector<int64_t> sizes;
  for (const graph::Variable& variable : graph.variables()) {
    if (variable.role == graph::Variable::Role::kTrainable) {
      sizes.push_back(graph.shape(variable.value).elements());
    }
  }
  std::ranges::reverse(sizes);
  return sizes;
}

// Each replica has one. The first of a process speaks for it, unless it shares its console with the chief.
class LinkBenchmark {
 public:
  LinkBenchmark(const AllReduceConfig& config, const Job& job, Devices& replicas, int replica,
                const report::Console& console)
      : config_(config),
        run_(config.run),
        team_(replicas.team(replica)),
        console_(console),
        speaks_(replica == 0 && (job.is_chief() || !run_.job.worker_hosts.empty())),
        writes_(replica == 0 && job.is_chief()) {
    if (run_.engine.gpu && config.test != LinkTest::kPairs && training::team_size(team_) > 1 &&
        cluster::prefers_device_link(config.sum)) {
      link_ = replicas.engine(replica).connect(training::replica_group(team_));
    }
  }

  void time_model(const std::vector<int64_t>& sizes) {
    say("Building all-reduce ops");
    AllReduceRig rig(team_, link_.get(), config_.sum, sizes);
    say("Done building all-reduce ops");
    report::ModelSums sums{.model = run_.model.name,
                           .method = rig.method(),
                           .tensors = std::ssize(sizes),
                           .buckets = rig.buckets(),
                           .iters_per_step = config_.iters_per_step};
    say("Running warmup");
    for (int64_t step = -run_.setup.warmup_steps; step < 0; ++step) {
      time_step(rig, step);
    }
    say("Running all-reduce ops");
    double total = 0;
    for (int64_t step = 0; step < run_.setup.timed_steps; ++step) {
      if (step > 0 && step % run_.display.every == 0) {
        say(formatted("Iteration: {}. Average time per step so far: {}", step,
                      report::json_number(sums.seconds_per_step)));
      }
      total += sums.step_seconds.emplace_back(time_step(rig, step));
      sums.seconds_per_step = total / static_cast<double>(step + 1);
    }
    verify_everywhere(rig);
    sums.reduction = rig.speed(sums.seconds_per_step / static_cast<double>(config_.iters_per_step));
    if (speaks_) {
      console_.remark(report::format_model_sums(sums));
    }
    say("Average time per step: " + report::json_number(sums.seconds_per_step));
    save(report::link_json(sums));
  }

  void sweep() {
    constexpr double kSecondsPerTrial = 0.05;
    constexpr double kMostRoundsPerTrial = 1000;
    report::SumSweep sweep;
    const int64_t element = cluster::element_bytes(config_.sum.wire);
    for (int64_t bytes = config_.least_bytes; bytes <= config_.most_bytes; bytes *= 2) {
      AllReduceRig rig(team_, link_.get(), config_.sum, {bytes / element});
      if (sweep.sizes.empty()) {
        sweep.method = rig.method();
        say(report::format_sweep_heading(sweep.method));
      }
      rig.time_all_reduces(1);
      auto count = static_cast<int64_t>(
          std::clamp(kSecondsPerTrial / rig.time_all_reduces(1), 2.0, kMostRoundsPerTrial));
      training::team_broadcast(team_, std::as_writable_bytes(std::span(&count, 1)));
      const double seconds =
          median({rig.time_all_reduces(count), rig.time_all_reduces(count), rig.time_all_reduces(count)});
      verify_everywhere(rig);
      say(report::format_sweep_row(
          sweep.sizes.emplace_back(rig.speed(seconds / static_cast<double>(count)))));
    }
    save(report::link_json(sweep));
  }

  // Whether no link is slow.
  bool time_pairs() {
    cluster::Transport& group = team_.processes != nullptr ? *team_.processes : *team_.replicas;
    report::LinkSurvey survey{.transport = group.description(), .links = cluster::measure_all_links(group)};
    for (int rank = 0; rank < group.size(); ++rank) {
      survey.members.push_back(group.name(rank));
    }
    say(report::format_link_survey(survey));
    save(report::link_json(survey));
    return std::ranges::none_of(survey.links, &cluster::LinkSpeed::slow);
  }

  void say(const std::string& text) const {
    if (speaks_) {
      console_.print(text);
    }
  }

 private:
  void save(const std::string& json) const {
    if (writes_ && !run_.outputs.result.empty()) {
      write_file(run_.outputs.result, json + "\n");
    }
  }

  // No figure is shown before every replica has verified its results.
  void verify_everywhere(AllReduceRig& rig) const {
    rig.verify();
    training::team_any(team_, false);
  }

  double time_step(AllReduceRig& rig, int64_t step) const {
    const TraceConfig& trace = run_.watch.trace;
    if (!writes_ || trace.file.empty() || step != std::max<int64_t>(-2, -run_.setup.warmup_steps)) {
      return rig.time_all_reduces(config_.iters_per_step);
    }
    const double start = unix_seconds();
    std::vector<double> ends;
    const double seconds = rig.time_all_reduces(config_.iters_per_step, &ends);
    std::vector<report::TraceSpan> spans = {{.name = "step", .category = "step", .seconds = seconds}};
    for (size_t i = 0; i < ends.size(); ++i) {
      const double begin = i == 0 ? 0 : ends[i - 1];
      spans.push_back(
          {.name = "all-reduce", .category = "sum", .start_seconds = begin, .seconds = ends[i] - begin});
    }
    say("Dumping trace to " + trace.file.string());
    write_trace(trace, spans, run_.engine.gpu ? "/gpu:0" : "/cpu:0", start);
    return seconds;
  }

  const AllReduceConfig& config_;
  const RunConfig& run_;
  cluster::Team team_;
  const report::Console& console_;
  bool speaks_;
  bool writes_;
  std::unique_ptr<engines::DeviceLink> link_;
};

void require_room_for_tensors(const AllReduceConfig& config, const Job& job,
                              const std::vector<int64_t>& sizes) {
  const bool sweeps = config.test == LinkTest::kSweep;
  const int64_t elements = sweeps ? config.most_bytes / cluster::element_bytes(config.sum.wire)
                                  : std::reduce(sizes.begin(), sizes.end());
  const bool packs = config.sum.gradient_repacking > 0 || config.sum.wire != cluster::TransferType::kFp32;
  const int64_t replicas = config.run.replicas;
  const int64_t each = elements * (cluster::element_bytes(cluster::TransferType::kFp32) +
                                   (packs ? cluster::element_bytes(config.sum.wire) : 0));
  if (const MemoryBudget budget = job.host().memory(); each > budget.bytes / replicas) {
    throw RunError(
        formatted("each of the {} replicas of this process needs {}, but {} is free, limited by {}. Give {}.",
                  replicas, format_bytes(each), format_bytes(budget.bytes), budget.limited_by,
                  sweeps ? "a smaller --sweep_max_bytes" : "fewer --num_gpus, or a smaller --model"));
  }
}

bool run_link_tests(const AllReduceConfig& config, const Job& job, const report::Console& console) {
  const RunConfig& run = config.run;
  if (job.is_chief() && !run.outputs.result.empty()) {
    require_writable(run.outputs.result);
  }
  if (const std::filesystem::path& trace = run.watch.trace.file; job.is_chief() && !trace.empty()) {
    prepare_record_file(trace, "trace_file");
  }
  const std::vector<int64_t> sizes =
      config.test == LinkTest::kModel ? trainable_sizes(run.model) : std::vector<int64_t>();
  require_room_for_tensors(config, job, sizes);

  Devices replicas(run.devices(), job);
  if (replicas.crowding() && job.is_chief() && config.test != LinkTest::kPairs) {
    console.warning(replicas.crowding()->message);
  }
  const std::jthread interrupter([&](const std::stop_token& stop) {
    while (!stop.stop_requested() && !Interruption::requested()) {
      Interruption::sleep(0.05);
    }
    if (!stop.stop_requested()) {
      const std::string reason = formatted("{} ended the benchmark.", Interruption::signal_name());
      job.fail(reason);
      replicas.team(0).replicas->fail(reason);
    }
  });
  bool links_are_even = true;
  replicas.each([&](int replica) {
    LinkBenchmark benchmark(config, job, replicas, replica, console);
    benchmark.say(formatted("{:<12} {}", "cnnbench:", report::version()));
    if (config.test == LinkTest::kModel) {
      benchmark.time_model(sizes);
    } else if (config.test == LinkTest::kSweep) {
      benchmark.sweep();
    } else if (const bool even = benchmark.time_pairs(); replica == 0) {
      links_are_even = even;
    }
  });
  return links_are_even || !run.strict;
}

}  // namespace

bool run_all_reduce_benchmark(const AllReduceConfig& config, const report::Console& console) {
  const Interruption interruption;
  Job job(config.run.job, console);
  try {
    const bool passed = run_link_tests(config, job, console);
    job.close();
    return passed;
  } catch (const std::exception& error) {
    job.fail(error.what());
    throw;
  }
}

}  // namespace cnnbench::run
