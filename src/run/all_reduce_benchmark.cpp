#include "run/all_reduce_benchmark.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/resources.h"
#include "base/text.h"
#include "base/wall_time.h"
#include "cluster/link_speed.h"
#include "report/json_text.h"
#include "report/link_report.h"
#include "report/version.h"
#include "run/interruption.h"
#include "run/job.h"
#include "run/record_files.h"
#include "run/replicas.h"
#include "run/sum_rig.h"
#include "training/step_graph.h"
#include "training/updates/team.h"

namespace cnnbench {
namespace {

// In the order that their gradients get ready.
std::vector<int64_t> trainable_sizes(const Model& model) {
  constexpr int64_t kClassesInTheOriginal = 1001;  // whatever the data set
  const StepConfig step{.batch_size = 1,
                        .classes = model.classes > 0 ? model.classes : kClassesInTheOriginal};
  const Graph graph = build_step_graph(model, step).graph;
  std::vector<int64_t> sizes;
  for (const Variable& variable : graph.variables()) {
    if (variable.role == Variable::Role::kTrainable) {
      sizes.push_back(graph.shape(variable.value).elements());
    }
  }
  std::ranges::reverse(sizes);
  return sizes;
}

// Each replica has one. The first of a process speaks for it, unless it shares its console with the chief.
class LinkBenchmark {
 public:
  LinkBenchmark(const AllReduceConfig& config, const Job& job, Replicas& replicas, int replica,
                const Console& console)
      : config_(config),
        run_(config.run),
        team_(replicas.team(replica)),
        console_(console),
        speaks_(replica == 0 && (job.is_chief() || !run_.job.worker_hosts.empty())),
        writes_(replica == 0 && job.is_chief()) {
    if (run_.engine.gpu && config.test != LinkTest::kPairs && team_size(team_) > 1 &&
        prefers_device_link(config.sum)) {
      link_ = replicas.engine(replica).connect(replica_group(team_));
    }
  }

  void time_model(const std::vector<int64_t>& sizes) {
    say("Building all-reduce ops");
    SumRig rig(team_, link_.get(), config_.sum, sizes);
    say("Done building all-reduce ops");
    ModelSums sums{.model = run_.model.name,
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
                      json_number(sums.seconds_per_step)));
      }
      total += sums.step_seconds.emplace_back(time_step(rig, step));
      sums.seconds_per_step = total / static_cast<double>(step + 1);
    }
    verify_everywhere(rig);
    sums.reduction = rig.speed(sums.seconds_per_step / static_cast<double>(config_.iters_per_step));
    if (speaks_) {
      console_.remark(format_model_sums(sums));
    }
    say("Average time per step: " + json_number(sums.seconds_per_step));
    save(link_json(sums));
  }

  void sweep() {
    constexpr double kSecondsPerTrial = 0.05;
    constexpr double kMostSumsPerTrial = 1000;
    SumSweep sweep;
    const int64_t element = element_bytes(config_.sum.wire);
    for (int64_t bytes = config_.least_bytes; bytes <= config_.most_bytes; bytes *= 2) {
      SumRig rig(team_, link_.get(), config_.sum, {bytes / element});
      if (sweep.sizes.empty()) {
        sweep.method = rig.method();
        say(format_sweep_heading(sweep.method));
      }
      rig.time_sums(1);
      auto count =
          static_cast<int64_t>(std::clamp(kSecondsPerTrial / rig.time_sums(1), 2.0, kMostSumsPerTrial));
      team_broadcast(team_, std::as_writable_bytes(std::span(&count, 1)));
      double trials[] = {rig.time_sums(count), rig.time_sums(count), rig.time_sums(count)};
      std::ranges::sort(trials);
      verify_everywhere(rig);
      say(format_sweep_row(sweep.sizes.emplace_back(rig.speed(trials[1] / static_cast<double>(count)))));
    }
    save(link_json(sweep));
  }

  // Whether no link is slow.
  bool time_pairs() {
    Transport& group = team_.processes != nullptr ? *team_.processes : *team_.replicas;
    LinkSurvey survey{.transport = group.description(), .links = measure_all_links(group)};
    for (int rank = 0; rank < group.size(); ++rank) {
      survey.members.push_back(group.name(rank));
    }
    say(format_link_survey(survey));
    save(link_json(survey));
    return std::ranges::none_of(survey.links, &LinkSpeed::slow);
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

  // No figure is shown before every replica has found its sums right.
  void verify_everywhere(SumRig& rig) const {
    rig.verify();
    team_any(team_, false);
  }

  double time_step(SumRig& rig, int64_t step) const {
    const TraceConfig& trace = run_.watch.trace;
    if (!writes_ || trace.file.empty() || step != std::max<int64_t>(-2, -run_.setup.warmup_steps)) {
      return rig.time_sums(config_.iters_per_step);
    }
    const double start = unix_seconds();
    std::vector<double> ends;
    const double seconds = rig.time_sums(config_.iters_per_step, &ends);
    std::vector<TraceSpan> spans = {{.name = "step", .category = "step", .seconds = seconds}};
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
  Team team_;
  const Console& console_;
  bool speaks_;
  bool writes_;
  std::unique_ptr<DeviceLink> link_;
};

void require_room_for_sums(const AllReduceConfig& config, const Job& job, const std::vector<int64_t>& sizes) {
  const bool sweeps = config.test == LinkTest::kSweep;
  const int64_t elements =
      sweeps ? config.most_bytes / element_bytes(config.sum.wire) : std::reduce(sizes.begin(), sizes.end());
  const bool packs = config.sum.gradient_repacking > 0 || config.sum.wire != TransferType::kFp32;
  const int64_t replicas = config.run.replicas;
  const int64_t each =
      elements * (element_bytes(TransferType::kFp32) + (packs ? element_bytes(config.sum.wire) : 0));
  if (const MemoryBudget budget = job.host().memory(); each > budget.bytes / replicas) {
    throw RunError(
        formatted("each of the {} replicas of this process needs {}, but {} is free, limited by {}. Give {}.",
                  replicas, format_bytes(each), format_bytes(budget.bytes), budget.limited_by,
                  sweeps ? "a smaller --sweep_max_bytes" : "fewer --num_gpus, or a smaller --model"));
  }
}

bool run_link_tests(const AllReduceConfig& config, const Job& job, const Console& console) {
  const RunConfig& run = config.run;
  if (job.is_chief() && !run.outputs.result.empty()) {
    require_writable(run.outputs.result);
  }
  if (const std::filesystem::path& trace = run.watch.trace.file; job.is_chief() && !trace.empty()) {
    prepare_record_file(trace, "trace_file");
  }
  const std::vector<int64_t> sizes =
      config.test == LinkTest::kModel ? trainable_sizes(run.model) : std::vector<int64_t>();
  require_room_for_sums(config, job, sizes);

  Replicas replicas(run, job);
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
    benchmark.say(formatted("{:<12} {}", "cnnbench:", version()));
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

bool run_all_reduce_benchmark(const AllReduceConfig& config, const Console& console) {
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

}  // namespace cnnbench
