#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/cpu_layout.h"
#include "base/format.h"
#include "base/random.h"
#include "base/resources.h"
#include "graph/layer_names.h"
#include "measure/fixed_step.h"
#include "measure/kernel_tally.h"
#include "measure/statistics.h"
#include "measure/step_times.h"
#include "measure/usage_meter.h"
#include "measure/verdict.h"
#include "support/temporary_folder.h"
#include "training/rig.h"

namespace cnnbench {
namespace {

// Step times about 0.05 s, each of which keeps `memory` of the last one's deviation.
struct WanderingSteps {
  Random random;
  double memory = 0;
  double deviation = 0;

  double next() {
    deviation = memory * deviation + std::sqrt(1 - memory * memory) * random.uniform(-0.2F, 0.2F);
    return 0.05 * (1 + deviation);
  }
};

TEST(IntervalRule, StopsWithinWhatItPromisesThoughStepsDependOnOneAnother) {
  constexpr int kRuns = 200;
  for (const double memory : {0.0, 0.9}) {
    int misses = 0;
    for (int run = 0; run < kRuns; ++run) {
      WanderingSteps steps{.random = Random(7).fork(run), .memory = memory};
      IntervalRule rule(0.03);
      double sum = 0;
      int count = 0;
      for (; !rule.is_met(); ++count) {
        ASSERT_LT(count, 20'000);
        const double seconds = steps.next();
        rule.add(seconds);
        sum += seconds;
      }
      misses += std::abs(sum / count / 0.05 - 1) > 0.03 ? 1 : 0;
    }
    EXPECT_LE(misses, kRuns / 20) << memory;
  }
}

TEST(StepTimes, DriftIsReportedAndWidensTheInterval) {
  std::vector<double> seconds(100);
  std::iota(seconds.begin(), seconds.end(), 200.5);
  EXPECT_DOUBLE_EQ(*drift_of(window_speeds(seconds, 8)), 205.0 / 295 - 1);
  EXPECT_GT(*relative_half_width(seconds), 0.18);  // either end's distance from the mean
  EXPECT_FALSE(relative_half_width(std::span(seconds).first(19)));
  EXPECT_FALSE(drift_of(window_speeds({}, 8)));
}

TEST(MachineFacts, CountCoresAcrossSocketsAndSkipOfflineCpus) {
  const TemporaryFolder root;
  EXPECT_EQ(describe_machine(root.path()).physical_cores, 0);
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = formatted("sys/devices/system/cpu/cpu{}/", cpu);
    root.write(folder + "topology/thread_siblings_list", formatted("{},{}\n", cpu % 4, cpu % 4 + 4));
    root.write(folder + "topology/physical_package_id", formatted("{}\n", cpu % 2));
    root.write(folder + "cpufreq/scaling_governor", cpu == 5 ? "powersave\n" : "performance\n");
  }
  root.write("sys/devices/system/cpu/cpu8/online", "0\n");
  root.write("sys/devices/system/cpu/cpufreq/boost", "1\n");
  root.write("etc/os-release", "NAME=x\nPRETTY_NAME=\"Some Linux 9\"\n");
  const MachineFacts machine = describe_machine(root.path());
  EXPECT_EQ(formatted("{} {} {} {} {}", machine.sockets, machine.physical_cores, machine.logical_cpus,
                      machine.governor, machine.os),
            "2 4 8 performance,powersave Some Linux 9");
}

TEST(UsageCounters, ShowWhatDisturbedOurCpusAndIgnoreTheOthers) {
  const TemporaryFolder root;
  const int cpu = allowed_cpus().front();
  const auto counters_after = [&](int64_t n) {
    root.write("proc/stat",
               formatted("cpu  9 9 9 9 9 9 9 9\ncpu{} {} 0 {} 5 0 0 0 {} 0 0\ncpu9999 {} 0 0 0\n", cpu,
                         700 * n, 100 * n, 200 * n, 1000 * n));
    root.write(formatted("proc/self/task/{}/schedstat", gettid()),
               formatted("{} {} 1\n", n * 5'000'000'000, n * 2'000'000'000));
    root.write("proc/self/cgroup", "0::/job\n");
    root.write("sys/fs/cgroup/job/cpu.stat", formatted("nr_throttled 9\nthrottled_usec {}\n", n * 1'500'000));
    root.write(formatted("sys/devices/system/cpu/cpu{}/thermal_throttle/core_throttle_count", cpu),
               std::to_string(4 * n));
    root.write("proc/vmstat", formatted("pswpin {}\npswpout {}\n", n, 2 * n));
    UsageCounters counters = read_usage_counters(root.path());
    counters.own_seconds = 5.0 * static_cast<double>(n);
    return counters;
  };
  const UsageCounters nothing = read_usage_counters(root.path());
  EXPECT_FALSE(usage_between(nothing, nothing, 1).others_seconds);

  const UsageCounters first = counters_after(1);
  const Usage usage = usage_between(first, counters_after(2), 10);
  EXPECT_EQ(formatted("{:.1f} {:.1f} {:.1f} {:.1f} {} {}", *usage.others_seconds, *usage.lost_seconds,
                      *usage.stolen_seconds, *usage.throttled_seconds, *usage.thermal_throttle_events,
                      *usage.swapped_pages),
            "3.0 2.0 2.0 1.5 4 3");
}

TEST(UsageCounters, BlameOtherLoadForThreadsThatHaveEndedOnlyOnCrowdedCpus) {
  const UsageCounters first{.cpus = {{0, {}}, {1, {}}}};
  const UsageCounters last{
      .own_seconds = 6, .our_cpus = {0, 1}, .cpus = {{0, {.busy = 5}}, {1, {.busy = 5}}}};
  EXPECT_EQ(usage_between(first, last, 5).lost_seconds, 4);
  EXPECT_EQ(usage_between(first, last, 10).lost_seconds, 0);
}

std::string limits_after(void (*change)(Result&)) {
  Result result{.timings = {.step_seconds = std::vector(10, 1.0), .seconds = 10},
                .usage = Usage{.seconds = 10, .cpus = 4, .own_seconds = 10}};
  change(result);
  const Verdict verdict = verdict_on(result);
  std::string limits(limit_name(verdict.limit));
  for (size_t index = 1; index < verdict.findings.size(); ++index) {
    limits += formatted(" {}", limit_name(verdict.findings[index].limit));
  }
  return limits;
}

ClusterFacts replicas_computing(std::initializer_list<double> seconds) {
  ClusterFacts cluster;
  for (const double own : seconds) {
    cluster.replicas.push_back({.step_seconds = 1, .compute_seconds = own, .exchange_seconds = 1 - own});
  }
  return cluster;
}

TEST(Verdict, NamesEachCauseAndNoneInAHealthyRun) {
  EXPECT_EQ(limits_after([](Result&) {}), "engine");
  EXPECT_EQ(limits_after([](Result& r) { r.usage->others_seconds = 30; }), "engine");  // on idle CPUs
  EXPECT_EQ(limits_after([](Result& r) { r.cluster = replicas_computing({0.95, 0.97}); }), "engine");
  EXPECT_EQ(limits_after([](Result& r) { r.timings = {.step_seconds = {0.01}, .seconds = 0.1}; }), "unknown");
  EXPECT_EQ(limits_after([](Result& r) { r.timings.input_wait_seconds = 3; }), "input");
  EXPECT_EQ(limits_after([](Result& r) { r.usage->lost_to_input_seconds = 3; }), "input");
  EXPECT_EQ(limits_after([](Result& r) { r.timings.seconds = 15; }), "overhead");
  EXPECT_EQ(limits_after([](Result& r) { r.usage->stolen_seconds = 3; }), "noise");
  EXPECT_EQ(limits_after([](Result& r) { r.usage->throttled_seconds = 3; }), "noise");
  EXPECT_EQ(limits_after([](Result& r) { r.usage->thermal_throttle_events = 1; }), "noise");
  EXPECT_EQ(limits_after([](Result& r) { r.warnings = {{.code = "gpu_throttled"}}; }), "noise");
  EXPECT_EQ(limits_after([](Result& r) { r.timings.step_seconds[4] = 5; }), "noise");
  EXPECT_EQ(limits_after([](Result& r) { r.cluster = replicas_computing({0.5, 0.5}); }), "communication");
  EXPECT_EQ(limits_after([](Result& r) {
              r.cluster = replicas_computing({0.5, 1, 0.5});
              r.timings.step_seconds.assign(10, 0.5);  // the rest is spent at the barrier
              r.usage->lost_seconds = 12;
            }),
            "straggler noise");
}

// Each step of either replica takes 1 s, give or take 30%, and the second's also `delay(step)`.
int stragglers_in_200_runs(int steps, double (*delay)(int step)) {
  Random random(3);
  int stragglers = 0;
  for (int run = 0; run < 200; ++run) {
    Result result{.cluster = ClusterFacts{.exchanges = false, .replicas = std::vector<ReplicaFacts>(2)}};
    RunningMean spreads[2];
    for (int step = 0; step < steps; ++step) {
      const double own[] = {random.uniform(0.7F, 1.3F), random.uniform(0.7F, 1.3F) + delay(step)};
      result.timings.seconds += result.timings.step_seconds.emplace_back(std::max(own[0], own[1]));
      for (int index = 0; index < 2; ++index) {
        ReplicaFacts& replica = result.cluster->replicas[index];
        spreads[index].add(own[index]);
        replica.step_seconds = result.timings.seconds / steps;
        replica.compute_seconds += own[index] / steps;
        replica.own_standard_error = spreads[index].standard_error();
      }
    }
    stragglers += verdict_on(result).limit == Limit::kStraggler ? 1 : 0;
  }
  return stragglers;
}

TEST(Verdict, TellsAStragglerFromNoiseAndFromOneStall) {
  EXPECT_EQ(stragglers_in_200_runs(1, [](int) { return 0.0; }), 0);
  EXPECT_LT(stragglers_in_200_runs(5, [](int) { return 0.0; }), 20);
  EXPECT_EQ(stragglers_in_200_runs(10, [](int step) { return step == 4 ? 10.0 : 0.0; }), 0);
  EXPECT_EQ(stragglers_in_200_runs(4, [](int) { return 1.0; }), 200);
  EXPECT_EQ(stragglers_in_200_runs(100, [](int) { return 0.25; }), 200);
  EXPECT_EQ(stragglers_in_200_runs(100, [](int step) { return step % 10 == 0 ? 10.0 : 0.0; }), 200);
}

TEST(KernelTally, KeepsTheBestTimesAndClaimsNoRoofThatItDoesNotKnow) {
  KernelTally tally;
  const auto add = [&](std::string_view name, double flops, int seconds) {
    const std::chrono::steady_clock::time_point start;
    tally.add({.name = name,
               .flops = flops,
               .bytes = 10,
               .end = start + std::chrono::seconds(seconds),
               .layer = "a"});
  };
  add("conv+relu", 300, 4);
  add("add", 0, 3);
  tally.end_step(7);
  add("add", 0, 2);
  add("conv+relu", 300, 6);
  tally.end_step(8);
  const Profile profile = tally.profile({.flops = 100, .bytes = 10}, 300);
  EXPECT_EQ(profile.ops.at(0).name, "conv");
  EXPECT_EQ(profile.ops.at(0).roof_share(), 0.75);
  EXPECT_FALSE(profile.ops.at(1).is_compute_bound());
  EXPECT_EQ(profile.layers.at(0).seconds, 6);
  EXPECT_EQ(verdict_on({.profile = profile}).limit, Limit::kCompute);
  EXPECT_EQ(verdict_on({.profile = tally.profile({.bytes = 10}, 300)}).limit, Limit::kUnknown);

  KernelTally silent;
  silent.end_step(2);
  const ProfileRow total = silent.profile({.flops = 100, .bytes = 10}, 300).total;
  EXPECT_EQ(total.flops / total.seconds, 150);
  EXPECT_FALSE(total.roof_share());
}

TEST(LayerNames, GiveEachLayerItsGradientsAndUpdates) {
  const Graph graph = build_step_graph(small_model(), kMomentum).graph;
  const std::vector<std::string> names = layer_names(graph);
  std::map<std::string, std::string> ops;
  for (size_t index = 0; index < names.size(); ++index) {
    ops[names[index]] += formatted("{} ", op_name(graph.nodes()[index].op));
  }
  EXPECT_EQ(ops["conv1"], "conv conv_kernel_gradient conv_input_gradient update ");
  EXPECT_THAT(ops["conv0/batchnorm0"],
              testing::ContainsRegex("batch_norm .*relu .*relu_gradient batch_norm_gr"));
  EXPECT_FALSE(ops.contains(""));
}

TEST(FixedStep, NoticesTheLowestBitOfAnyGradient) {
  Rig rig(small_model(), kMomentum);
  rig.step();
  const Graph& graph = rig.trainer.step_graph().graph;
  Program& program = rig.trainer.program();
  FixedStep fixed(graph, program, true);
  const uint32_t expected = fixed.run();
  size_t backward_kernels = 0;
  program.observe([&](const KernelTime& kernel) { backward_kernels += kernel.phase == "backward" ? 1 : 0; });
  fixed.run();

  for (const Node& node : graph.nodes()) {
    if (node.is<Update>()) {
      size_t left = backward_kernels;
      program.observe([&](const KernelTime& kernel) {
        if (kernel.phase == "backward" && --left == 0) {
          float& value = program.in_host_memory(node.inputs[1]).back();
          value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) ^ 1);
        }
      });
      EXPECT_NE(fixed.run(), expected);
      program.observe({});
      rig.step();
      EXPECT_EQ(fixed.run(), expected);
    }
  }
}

}  // namespace
}  // namespace cnnbench
