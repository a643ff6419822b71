#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>
#include <numbers>

#include "base/random.h"
#include "results/analysis/comparison.h"
#include "results/analysis/estimate.h"
#include "results/analysis/history.h"
#include "results/analysis/outliers.h"
#include "results/analysis/scaling.h"
#include "results/stored_runs.h"

namespace cnnbench::results {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// The noise that docs/comparing.md states. `scale` multiplies what differs from run to run.
class NoisyMachine {
 public:
  explicit NoisyMachine(uint64_t seed, double scale = 1) : random_(seed), scale_(scale), wander_(normal()) {}

  StoredResult run(double speed) {
    constexpr int kSteps = 20;
    wander_ = 0.8 * wander_ + 0.6 * normal();
    double level = scale_ * (0.02 * wander_ + 0.03 * normal());
    level += random_.below(20) == 0 ? std::log(random_.uniform(1.1F, 1.5F)) : 0;
    const double drift = random_.uniform(-0.05F, 0.05F);
    StoredResult result = stored_run(0);
    double swing = normal();
    double seconds = 0;
    for (int step = 0; step < kSteps; ++step) {
      swing = 0.6 * swing + 0.8 * normal();
      const double stall = random_.below(50) == 0 ? random_.uniform(1.5F, 3) : 1;
      result.step_seconds.push_back(stall * std::exp(level + drift * step / kSteps + 0.04 * swing) / speed);
      seconds += result.step_seconds.back();
    }
    result.images_per_second = kSteps / seconds;
    return result;
  }

  // One side after the other, or in pairs of alternating order.
  Change compare(double ratio, int trials, bool interleaved) {
    StoredResults sides[2];
    for (int i = 0; i < 2 * trials; ++i) {
      const int side = interleaved ? (i + i / 2) % 2 : i / trials;
      sides[side].push_back(run(side == 0 ? 100 : 100 * ratio));
      if (interleaved) {
        sides[side].back().trial = {.number = 1 + i / 2, .pairing = "together"};
      }
    }
    return compare_trials(as_trials(sides[0]), as_trials(sides[1]), {}).change;
  }

 private:
  double normal() {
    return std::sqrt(-2 * std::log(1 - random_.uniform())) *
           std::cos(2 * std::numbers::pi * random_.uniform());
  }

  Random random_;
  double scale_;
  double wander_;
};

struct VerdictRates {
  double false_alarms = 0;  // equal runs called slower or faster
  double same = 0;
  double found = 0;  // a 10% slowdown called slower
};

VerdictRates simulate(int trials, bool interleaved, double scale = 1) {
  constexpr int kRounds = 1000;
  VerdictRates rates;
  for (int round = 0; round < kRounds; ++round) {
    NoisyMachine machine(round, scale);
    const Change equal = machine.compare(1, trials, interleaved);
    rates.false_alarms += equal == Change::kSlower || equal == Change::kFaster ? 1.0 / kRounds : 0;
    rates.same += equal == Change::kSame ? 1.0 / kRounds : 0;
    rates.found += machine.compare(0.9, trials, interleaved) == Change::kSlower ? 1.0 / kRounds : 0;
  }
  std::printf("trials %d, interleaved %d, noise x%g: false alarms %.3f, same %.3f, found %.3f\n", trials,
              interleaved ? 1 : 0, scale, rates.false_alarms, rates.same, rates.found);
  return rates;
}

Change verdict_on(const StoredResults& baseline, const StoredResults& candidate,
                  const Margins& margins = {}) {
  return compare_results(baseline, candidate, margins).overall();
}

StoredResults on_hosts(StoredResults runs) {
  for (size_t i = 0; i < runs.size(); ++i) {
    runs[i].host = "node" + std::to_string(i);
  }
  return runs;
}

std::vector<std::string> nodes_that_are(NodeStatus status, const StoredResults& runs) {
  std::vector<std::string> names;
  for (const Fleet& fleet : find_outliers(runs, {})) {
    for (const NodeSpeed& node : fleet.nodes) {
      if (node.status == status) {
        names.push_back(node.name);
      }
    }
  }
  return names;
}

TEST(Student, AgreesWithClosedForms) {
  for (const double t : {0.1, 1.0, 2.5, 40.0}) {
    EXPECT_NEAR(student_tails(t, 1), 1 - 2 * std::atan(t) / std::numbers::pi, 1e-10);
    EXPECT_NEAR(student_tails(-t, 2), 1 - t / std::sqrt(2 + t * t), 1e-10);
    EXPECT_NEAR(student_tails(t, 1e5), std::erfc(t / std::numbers::sqrt2), 1e-5);
  }
  EXPECT_NEAR(student_critical(0.05, 9), 2.262, 1e-3);
}

TEST(Simulation, DefaultTrialsRarelyCryWolfAndFindATenPercentSlowdown) {
  for (const bool interleaved : {false, true}) {
    const VerdictRates rates = simulate(kDefaultTrials, interleaved);
    EXPECT_LE(rates.false_alarms, 0.05);
    EXPECT_GE(rates.found, 0.9);
  }
}

TEST(Simulation, FewTrialsOrMoreNoiseStillGiveFewFalseAlarms) {
  // A lone run that was disturbed throughout looks just like a slow one.
  EXPECT_LE(simulate(1, false).false_alarms, 0.1);
  for (const int trials : {3, 10}) {
    EXPECT_LE(simulate(trials, false).false_alarms, 0.05) << trials;
  }
  EXPECT_LE(simulate(kDefaultTrials, true, 2).false_alarms, 0.05);
  EXPECT_LE(simulate(kDefaultTrials, false, 2).false_alarms, 0.05);
}

TEST(Simulation, FindsTheBadNodeAndTheDayOfAChangeAndRarelyInventsThem) {
  constexpr int kRounds = 200;
  int invented_nodes = 0;
  int found_nodes = 0;
  int invented_changes = 0;
  int found_changes = 0;
  for (int round = 0; round < kRounds; ++round) {
    NoisyMachine machine(round);
    StoredResults fleet;
    for (int i = 0; i < 20 * 6; ++i) {
      fleet.push_back(machine.run(i % 20 == 7 ? 85 : 100));
      fleet.back().host = "node" + std::to_string(i % 20);
    }
    const std::vector<std::string> slow = nodes_that_are(NodeStatus::kSlow, fleet);
    const auto right = std::ranges::count(slow, "node7");
    found_nodes += static_cast<int>(right);
    invented_nodes += std::ssize(slow) > right ? 1 : 0;

    StoredResults steady;
    StoredResults changed;
    for (int day = 0; day < 40; ++day) {
      steady.push_back(machine.run(100));
      changed.push_back(machine.run(day < 25 ? 100 : 85));
    }
    invented_changes += trace_histories(steady, {})[0].periods.size() > 1 ? 1 : 0;
    const std::vector<Period> periods = trace_histories(changed, {})[0].periods;
    found_changes +=
        std::ranges::any_of(periods, [](const Period& one) { return one.first >= 23 && one.first <= 27; });
  }
  std::printf("of %d: nodes invented %d, found %d; changes invented %d, found %d\n", kRounds, invented_nodes,
              found_nodes, invented_changes, found_changes);
  EXPECT_LE(invented_nodes, 0.05 * kRounds);
  EXPECT_GE(found_nodes, 0.9 * kRounds);
  EXPECT_LE(invented_changes, 0.05 * kRounds);
  EXPECT_GE(found_changes, 0.85 * kRounds);
}

TEST(Simulation, EvenFleetsRarelyFail) {
  constexpr int kRounds = 200;
  for (const auto& [nodes, trials] : {std::pair(4, 5), {20, 6}}) {
    int failed = 0;
    int unsure = 0;
    int exposed = 0;
    for (int round = 0; round < kRounds; ++round) {
      NoisyMachine machine(round);
      StoredResults even;
      StoredResults mostly_slow;
      for (int i = 0; i < nodes * trials; ++i) {
        even.push_back(machine.run(100));
        mostly_slow.push_back(machine.run(i % nodes < nodes / 4 ? 100 : 80));
        even.back().host = mostly_slow.back().host = "node" + std::to_string(i % nodes);
      }
      const NodeStatus worst = worst_status(find_outliers(even, {}));
      failed += worst >= NodeStatus::kSlow ? 1 : 0;
      unsure += worst == NodeStatus::kCannotTell ? 1 : 0;
      exposed += worst_status(find_outliers(mostly_slow, {})) >= NodeStatus::kCannotTell ? 1 : 0;
    }
    std::printf("of %d fleets of %d nodes, %d trials: failed %d, cannot tell %d; slow majority found %d\n",
                kRounds, nodes, trials, failed, unsure, exposed);
    EXPECT_LE(failed, 0.05 * kRounds);
    EXPECT_GE(exposed, 0.9 * kRounds);
  }
}

TEST(Comparing, GivesEachVerdict) {
  const StoredResults base = stored_runs({100, 101, 99, 100.5});
  EXPECT_EQ(verdict_on(base, stored_runs({98, 99, 97.5})), Change::kSame);
  EXPECT_EQ(verdict_on(base, stored_runs({97, 97.2, 96.9}), {.tolerance = 0.01}), Change::kSlower);
  EXPECT_EQ(verdict_on(base, stored_runs({90, 91, 89})), Change::kSlower);
  EXPECT_EQ(verdict_on(base, stored_runs({110, 111, 109})), Change::kFaster);
  EXPECT_EQ(verdict_on(base, stored_runs({80, 120, 95})), Change::kCannotTell);
  EXPECT_EQ(verdict_on(base, base), Change::kSame);
  EXPECT_EQ(verdict_on(stored_runs({100}), stored_runs({112})), Change::kNotSlower);
  EXPECT_EQ(verdict_on(stored_runs({100, 100}), stored_runs({50, 50})), Change::kSlower);
}

TEST(Comparing, NeitherManyStepsNorCopiesMakeOneRunCertain) {
  StoredResults base = stored_runs({100});
  StoredResults candidate = stored_runs({92});
  base[0].step_seconds.assign(10000, 0.32);
  candidate[0].step_seconds.assign(10000, 0.348);
  EXPECT_EQ(verdict_on(base, candidate), Change::kCannotTell);
  EXPECT_EQ(verdict_on(base + base + base, candidate + candidate + candidate), Change::kCannotTell);
  EXPECT_EQ(verdict_on(base, candidate, {.run_noise = 0.005}), Change::kSlower);
  EXPECT_EQ(verdict_on(base, stored_runs({70})), Change::kSlower);
}

TEST(Comparing, PairsSeeThroughAMachineThatWanders) {
  StoredResults base = stored_runs({100, 140, 70, 120});
  StoredResults candidate = stored_runs({90, 127, 63, 107});
  EXPECT_EQ(verdict_on(base, candidate), Change::kCannotTell);
  for (int i = 0; i < 4; ++i) {
    base[i].trial = candidate[i].trial = {.number = i + 1, .pairing = "a"};
  }
  std::ranges::reverse(candidate);
  EXPECT_EQ(verdict_on(base, candidate), Change::kSlower);
}

TEST(Comparing, FailedAndMissingCasesNeverPass) {
  const StoredResults base = stored_runs({100, 101, 99}) + stored_runs({50, 51, 49}, "vgg16");
  StoredResults candidate = stored_runs({200, 201, 199});
  EXPECT_EQ(verdict_on(base, candidate), Change::kCannotTell);
  EXPECT_EQ(verdict_on(candidate, candidate + stored_runs({5}, "vgg16")), Change::kSame);
  candidate[1].fault = "it diverged";
  EXPECT_EQ(verdict_on(base, candidate), Change::kFailed);
  EXPECT_EQ(verdict_on({candidate[1]}, stored_runs({100})), Change::kCannotTell);
}

TEST(Comparing, AllowsForTheNumberOfCases) {
  StoredResults base = stored_runs({100, 103, 97});
  StoredResults candidate = stored_runs({92, 95, 89});
  EXPECT_EQ(verdict_on(base, candidate), Change::kSlower);
  for (const char* model : {"a", "b", "c", "d"}) {
    base = base + stored_runs({10, 10.1, 9.9}, model);
    candidate = stored_runs({10.05, 10.1, 9.9}, model) + candidate;
  }
  const Comparison comparison = compare_results(base, candidate, {});
  EXPECT_EQ(comparison.cases.size(), 5);
  EXPECT_EQ(comparison.overall(), Change::kCannotTell);
  EXPECT_THAT(comparison.cases[0].remarks, Contains(HasSubstr("among 5 cases")));
}

TEST(Comparing, ListsWhatDiffers) {
  StoredResults base = {stored_run(100)};
  StoredResults candidate = {stored_run(100, "resnet50", 64)};
  adopt_arguments({"--json=a.json", "--nodropout"}, base[0]);
  adopt_arguments({"--json=b.json"}, candidate[0]);
  candidate[0].hardware["cpu"] = "Xeon";
  candidate[0].explanation.limit = "noise";
  candidate[0].software["cnnbench"] = "0.2.0";
  std::vector<std::string> lines;
  const Comparison comparison = compare_results(base, candidate, {});
  for (const Difference& difference : comparison.cases.at(0).differences) {
    lines.push_back(describe(difference));
  }
  EXPECT_THAT(comparison.cases[0].remarks, Contains(HasSubstr("noisy machine in 1 of 1")));
  EXPECT_THAT(lines,
              ElementsAre("--nodropout: given -> not given", "batch_size: 32 -> 64",
                          "global_batch_size: 32 -> 64", "cpu: unknown -> Xeon", "cnnbench: 0.1.0 -> 0.2.0"));
}

TEST(Cases, OfOneNameButUnlikeWorkStayApart) {
  StoredResults runs = {{.fault = "it crashed"}, stored_run(100), stored_run(500, "resnet50", 64)};
  for (StoredResult& run : runs) {
    run.trial.case_name = "training";
  }
  const std::vector<CaseRuns> cases = group_into_cases(as_trials(runs));
  ASSERT_EQ(cases.size(), 2);
  EXPECT_EQ(cases[0].trials.size(), 2);
  EXPECT_EQ(cases[1].name, "training, global_batch_size=64");
}

TEST(Outliers, AreNamedInSmallAndLargeFleets) {
  EXPECT_THAT(nodes_that_are(NodeStatus::kSlow, on_hosts(stored_runs({100, 70}))), ElementsAre("node1"));
  EXPECT_THAT(nodes_that_are(NodeStatus::kSlow, on_hosts(stored_runs({100, 70, 101}))), ElementsAre("node1"));
  EXPECT_THAT(nodes_that_are(NodeStatus::kSlow, on_hosts(stored_runs({100, 75, 101, 99}))),
              ElementsAre("node1"));
  EXPECT_THAT(nodes_that_are(NodeStatus::kSlow, on_hosts(stored_runs({100, 60, 101, 99, 80, 100, 102, 98}))),
              ElementsAre("node1", "node4"));
  EXPECT_EQ(nodes_that_are(NodeStatus::kNormal, on_hosts(stored_runs({100, 100, 100, 97, 100}))).size(), 5);
  EXPECT_THAT(nodes_that_are(NodeStatus::kCannotTell, on_hosts(stored_runs({100}))), ElementsAre("node0"));
  EXPECT_THAT(nodes_that_are(NodeStatus::kNormal, on_hosts(stored_runs({100, 90, 60}))),
              ElementsAre("node1", "node0"));
  StoredResults gpus = stored_runs({100, 101, 500});
  for (int i = 0; i < 3; ++i) {
    gpus[i].trial.unit = "gpu " + std::to_string(i);
  }
  gpus[2].fault = "it crashed";
  EXPECT_THAT(nodes_that_are(NodeStatus::kFailed, gpus), ElementsAre("gpu 2"));
}

TEST(Histories, FindEachLastingChangeAndWhatChangedWithIt) {
  StoredResults runs = stored_runs({100, 101, 99, 78, 100, 101, 80, 81, 79, 80, 100, 99, 101, 100, 70});
  for (int i = 6; i < 10; ++i) {
    runs[i].software["cnnbench"] = "0.2.0";
  }
  std::ranges::reverse(runs);
  const History history = trace_histories(runs, {}).at(0);
  ASSERT_EQ(history.periods.size(), 3);
  EXPECT_EQ(history.periods[1].first, 6);
  EXPECT_EQ(history.periods[2].first, 10);
  EXPECT_NEAR(history.periods[1].ratio.value, 0.8, 0.01);
  EXPECT_EQ(describe(history.periods[1].differences.at(0)), "cnnbench: 0.1.0 -> 0.2.0");
  EXPECT_NEAR(history.latest_ratio, 0.7, 0.01);
}

TEST(Scaling, TellsWeakFromStrong) {
  const StoredResults runs = {stored_run(100), stored_run(180, "resnet50", 32, 2),
                              stored_run(320, "resnet50", 32, 4), stored_run(150, "resnet50", 16, 2),
                              stored_run(1, "vgg16", 32, 2)};
  const std::vector<ScalingCurve> curves = find_scaling(runs);
  ASSERT_EQ(curves.size(), 2);
  EXPECT_FALSE(curves[0].strong);
  EXPECT_DOUBLE_EQ(curves[0].points.at(2).efficiency, 0.8);
  EXPECT_TRUE(curves[1].strong);
  EXPECT_DOUBLE_EQ(curves[1].points.at(1).efficiency, 0.75);
}

}  // namespace
}  // namespace cnnbench::results
