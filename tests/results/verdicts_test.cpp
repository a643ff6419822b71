// What must never pass, beside the sound case that is nearest to it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/random.h"
#include "base/text.h"
#include "results/export/formats.h"
#include "results/export/summary.h"
#include "results/stored/result_file.h"
#include "results/stored_runs.h"

namespace cnnbench::results {
namespace {

using enum ExportFormat;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using RunEdit = std::function<void(StoredResult&)>;

StoredResults edited(StoredResults runs, const RunEdit& edit) {
  std::ranges::for_each(runs, edit);
  return runs;
}

StoredResults edited_on(const std::string& host, StoredResults runs, const RunEdit& edit) {
  return edited(std::move(runs), [&](StoredResult& run) { run.host == host ? edit(run) : void(); });
}

// Hosts n0, n1 and so on, measured within an hour, whose trials scatter by 1%.
StoredResults fleet_at(const std::vector<double>& speeds, int trials = 4,
                       const std::string& model = "resnet50") {
  static Random random(1);
  StoredResults runs;
  for (int trial = 0; trial < trials; ++trial) {
    for (size_t node = 0; node < speeds.size(); ++node) {
      StoredResult& run = runs.emplace_back(stored_run(speeds[node] * random.uniform(0.99F, 1.01F), model));
      run.host = formatted("n{}", node);
      run.unix_seconds = 1.7e9 + 60 * trial;
      run.hardware = {{"cpu", "EPYC"}, {"logical_cpus", "8"}, {"usable_cpus", "8"}, {"threads", "8"}};
      run.memory_bytes = 64e9;
    }
  }
  return runs;
}

RunEdit with_network(const std::string& digest) {
  return [=](StoredResult& run) { run.procedure["network_digest"] = digest; };
}

void halve_cpus(StoredResult& run) {
  run.hardware["usable_cpus"] = run.hardware["threads"] = "4";
  run.images_per_second /= 2;
}

void disturb(StoredResult& run) { run.warnings.push_back({.code = "disturbed"}); }

void make_log(StoredResult& run) { run.imported = run.dated_by_file = true; }

void crash(StoredResult& run) {
  run = {.file = run.file,
         .source = run.source,
         .host = run.host,
         .unix_seconds = run.unix_seconds,
         .fault = "it crashed"};
}

std::string verdict_between(const StoredResults& baseline, const StoredResults& candidate) {
  return comparison_verdict(compare_results(baseline, candidate, {}));
}

std::vector<std::string> names_of_cases(const StoredResults& runs) {
  std::vector<std::string> names;
  for (const CaseRuns& one : group_into_cases(as_trials(runs))) {
    names.push_back(one.name);
  }
  return names;
}

// `node` is named by `outliers`, and by `report` in every format.
void expect_fleet_fails(const StoredResults& runs, const std::string& node, const std::string& reason) {
  EXPECT_GE(worst_status(find_outliers(runs, {})), NodeStatus::kSlow);
  EXPECT_TRUE(summarize_results(runs, {}).fleet_fails);
  EXPECT_THAT(export_as(kJunit, summarize_results(runs)),
              testing::ContainsRegex("<failure [^>]*" + node + ": [^>]*" + reason));
  for (const std::string& text :
       {export_as(kMarkdown, summarize_results(runs)), export_as(kHtml, summarize_results(runs))}) {
    EXPECT_THAT(text, AllOf(HasSubstr(node + ": "), HasSubstr(reason)));
  }
  EXPECT_THAT(export_as(kCsv, summarize_results(runs)),
              testing::ContainsRegex(",(failed|slow_node),[^\n]*," + node.substr(0, 2) + ",[^\n]*" + reason));
}

void expect_report_passes(const StoredResults& runs) {
  const ResultSummary summary = summarize_results(runs, {});
  EXPECT_FALSE(summary.fleet_fails);
  EXPECT_THAT(summary.cases, testing::Each(testing::Field(&CaseSummary::status, "passed")));
}

void expect_fleet_passes(const StoredResults& runs) {
  EXPECT_LE(worst_status(find_outliers(runs, {})), NodeStatus::kFast);
  expect_report_passes(runs);
}

TEST(SameWork, IncludesTheNetworkWhereResultsRecordIt) {
  const StoredResults old = fleet_at({100});
  const StoredResults first = edited(fleet_at({100}), with_network("aa"));
  const StoredResults second = edited(fleet_at({300}), with_network("bb"));
  EXPECT_THAT(names_of_cases(old + first), ElementsAre("resnet50, batch 32"));
  EXPECT_THAT(names_of_cases(first + second),
              ElementsAre("resnet50, batch 32, network_digest=aa", "resnet50, batch 32, network_digest=bb"));
  EXPECT_THAT(verdict_between(old, first), StartsWith("same"));
  EXPECT_THAT(verdict_between(first, second), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(first, edited(fleet_at({100}, 4, "renamed"), with_network("aa"))),
              StartsWith("same"));
}

TEST(SameWork, IsNoOtherModelOrMode) {
  const StoredResults base = fleet_at({100});
  const StoredResults inference =
      edited(fleet_at({300}), [](StoredResult& run) { run.configuration["mode"] = "forward_only"; });
  const RunEdit name = [](StoredResult& run) { run.trial.case_name = "nightly"; };
  for (const StoredResults& other : {fleet_at({100}, 4, "vgg16"), inference}) {
    EXPECT_THAT(verdict_between(base, other), StartsWith("cannot tell"));
    EXPECT_THAT(verdict_between(edited(base, name), edited(other, name)), StartsWith("cannot tell"));
    EXPECT_THAT(export_as(kJunit, compare_results(base, other, {})), HasSubstr("<failure"));
  }
}

TEST(SameWork, IsNoOtherBatchUnlessInterleaved) {
  StoredResults base = fleet_at({100});
  StoredResults larger = edited(fleet_at({130}), [](StoredResult& run) { adopt_batch(64, 64, 1, run); });
  EXPECT_THAT(verdict_between(base, larger), StartsWith("cannot tell"));
  for (int i = 0; i < 4; ++i) {
    base[i].trial = larger[i].trial = {.number = i + 1, .pairing = "a"};
  }
  EXPECT_THAT(verdict_between(base, larger), StartsWith("faster"));
}

TEST(SameWork, IsPooledOnlyOnTheSameCpus) {
  const StoredResults whole = fleet_at({100});
  const StoredResults half = edited(fleet_at({100}), halve_cpus);
  EXPECT_THAT(names_of_cases(whole + half),
              ElementsAre("resnet50, batch 32, usable_cpus=8", "resnet50, batch 32, usable_cpus=4"));
  EXPECT_THAT(verdict_between(whole + half, fleet_at({100})), StartsWith("same"));
  EXPECT_THAT(verdict_between(whole, fleet_at({100}) + half), StartsWith("slower"));
  EXPECT_THAT(verdict_between(half, whole), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(edited(half, [](StoredResult& run) { run.host = "laptop"; }), whole),
              StartsWith("faster"));
}

TEST(SameWork, IsNotLogsOfFarApartSpeeds) {
  const auto logs = [](const std::vector<double>& speeds) { return edited(stored_runs(speeds), make_log); };
  const StoredResults mixed = logs({360, 820, 361, 818, 359, 824});
  EXPECT_THAT(names_of_cases(mixed), ElementsAre(HasSubstr("near 360"), HasSubstr("near 820")));
  EXPECT_EQ(names_of_cases(logs({200, 201, 260, 262})).size(), 2);
  EXPECT_EQ(names_of_cases(logs({70, 95, 130})).size(), 1);
  EXPECT_THAT(verdict_between(mixed, logs({360.5, 362, 821, 822})), StartsWith("same (2 same"));
  EXPECT_THAT(verdict_between(mixed, logs({360.5, 362, 700, 701})), StartsWith("slower"));
  EXPECT_EQ(trace_histories(mixed, {}).size(), 2);
}

TEST(Comparisons, ListKernelsAndLaunchers) {
  const auto result = [](const char* kernel, const char* trial) {
    return *parse_result_file(formatted(R"({{"schema_version": 1, "images_per_sec": 9, "trial": {{{}}},
        "engine": {{"kernels": [{{"layer": "3x3", "kernel": "{}"}}]}}}})",
                                        trial, kernel),
                              false);
  };
  const StoredResult before = result("winograd", "");
  const StoredResult after = result("onednn", R"("started_by": "nice cnnbench")");
  EXPECT_THAT(difference_lines(differences_between({&before}, {&after})),
              ElementsAre(testing::ContainsRegex("layer_kernels: 1 winograd .* -> 1 onednn"),
                          HasSubstr("started_by: not given -> nice cnnbench")));
}

TEST(Comparisons, TrimNoSlowHostAway) {
  const StoredResults base = fleet_at({100, 100, 100, 100, 100});
  const StoredResults one_slow = fleet_at({100, 100, 50, 100, 100});
  EXPECT_THAT(verdict_between(base, fleet_at({100, 100, 100, 100, 100})), StartsWith("same"));
  EXPECT_THAT(verdict_between(base, one_slow), AllOf(StartsWith("slower"), HasSubstr("on n2")));
  EXPECT_THAT(verdict_between(base, fleet_at({100, 100, 90, 100, 100})), StartsWith("slower"));
  EXPECT_THAT(verdict_between(one_slow, fleet_at({100, 100, 50, 100, 100})), StartsWith("same"));
  EXPECT_THAT(verdict_between(base, edited(one_slow, [](StoredResult& run) { run.host += "b"; })),
              StartsWith("slower"));
  EXPECT_THAT(verdict_between(base, edited(one_slow, [](StoredResult& run) { run.host = ""; })),
              StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(base, fleet_at({100, 100, 100, 100})), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(base, fleet_at({100})), StartsWith("same"));
}

TEST(Comparisons, CallNothingBeyondTheToleranceTheSame) {
  StoredResults base;
  StoredResults candidate;
  for (int i = 0; i < 60; ++i) {
    base.push_back(stored_run(300, formatted("m{}", i)));
    candidate.push_back(stored_run(i == 0 ? 372 : 300, formatted("m{}", i)));
  }
  EXPECT_EQ(compare_results(base, candidate, {}).cases.at(0).change, Change::kNotSlower);
}

TEST(DisturbedRuns, LetNoRegressionPass) {
  const StoredResults disturbed = edited(fleet_at({60}, 8), disturb);
  EXPECT_THAT(verdict_between(disturbed, fleet_at({60})), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(disturbed, fleet_at({80})), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(disturbed, fleet_at({40})), StartsWith("slower"));
  EXPECT_THAT(verdict_between(disturbed + fleet_at({100}, 2), fleet_at({80})), StartsWith("slower"));
  EXPECT_THAT(verdict_between(fleet_at({100}), disturbed + fleet_at({100}, 2)), StartsWith("cannot tell"));
  EXPECT_THAT(outlier_verdict(find_outliers(edited(fleet_at({60, 60, 60}), disturb), {})),
              HasSubstr("disturbed on 3"));
  EXPECT_THAT(history_verdict(trace_histories(disturbed, {}).at(0)),
              AllOf(HasSubstr("disturbed"), Not(HasSubstr("steady"))));
}

TEST(DisturbedRuns, AreKnownByTheirFiguresAlone) {
  const auto disturbed = [](double seconds, const char* figures) {
    return parse_result_file(formatted(R"({{"schema_version": 1, "images_per_sec": 9, "timed_seconds": {},
                                           "disturbances": {{{}}}}})",
                                       seconds, figures),
                             false)
        ->disturbed();
  };
  EXPECT_TRUE(disturbed(5, R"("lost_to_others": 0.4)"));
  EXPECT_TRUE(disturbed(5, R"("lost_to_others": null, "thermal_throttle_events": 30)"));
  EXPECT_FALSE(disturbed(5, R"("lost_to_others": null, "thermal_throttle_events": 1)"));
  EXPECT_FALSE(disturbed(5, R"("other_load": 0.5, "lost_to_others": 0.02, "stolen": 0.01)"));
  EXPECT_FALSE(disturbed(0.05, R"("lost_to_others": 0.4)"));
}

TEST(DisturbedRuns, CompareUnderOneQuota) {
  const auto under_quota = [](double quota, double lost_to_others) {
    StoredResults runs;
    for (const double speed : {100.0, 100.5, 101.0}) {
      runs.push_back(*parse_result_file(
          formatted(
              R"({{"schema_version": 1, "images_per_sec": {}, "timed_seconds": 5, "config": {{"model": "a"}},
                        "warnings": [{{"code": "disturbed"}}], "machine": {{"cpu_quota": {}}},
                        "disturbances": {{"throttled_seconds": 2, "lost_to_others": {}}}}})",
              speed * quota + lost_to_others, quota, lost_to_others),
          false));
    }
    return runs;
  };
  const StoredResults candidate = under_quota(1.5, 0.01);
  EXPECT_THAT(verdict_between(under_quota(1.5, 0), candidate), StartsWith("same"));
  EXPECT_THAT(verdict_between(under_quota(0.5, 0), candidate), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(under_quota(1.5, 0.3), candidate), StartsWith("cannot tell"));
  EXPECT_THAT(verdict_between(under_quota(1, 0), candidate), StartsWith("cannot tell"));
}

TEST(DisturbedRuns, StillCompareInPairs) {
  StoredResults sides[2] = {edited(fleet_at({60}), disturb), edited(fleet_at({60}), disturb)};
  for (int i = 0; i < 4; ++i) {
    sides[0][i].trial = sides[1][i].trial = {.number = i + 1, .pairing = "a"};
  }
  EXPECT_THAT(verdict_between(sides[0], sides[1]), StartsWith("same"));
  EXPECT_THAT(verdict_between(sides[0], edited(sides[1], [](StoredResult& run) { run.warnings.clear(); })),
              StartsWith("cannot tell"));
}

TEST(Fleets, FailWithASlowNodeOrMajority) {
  expect_fleet_passes(fleet_at({100, 98, 102, 101, 99, 97, 103, 100, 100, 107}));
  expect_fleet_fails(fleet_at({100, 100, 50, 100}), "n2", "against a typical node");
  expect_fleet_fails(fleet_at({50, 50, 50, 100, 100}), "n0", "against a typical node");
  expect_fleet_fails(fleet_at({50, 50, 50, 100, 100}, 1), "n0", "against a typical node");
  expect_fleet_fails(fleet_at({80, 80, 80, 80, 80, 80, 80, 80, 100}), "n0", "against a typical node");
  expect_fleet_fails(fleet_at({78, 80, 82, 84, 86, 88, 90, 100, 100, 100}), "n0", "against a typical node");
  expect_fleet_passes(
      edited_on("n3", fleet_at({50, 50, 50, 100}), [](StoredResult& run) { run.hardware["cpu"] = "newer"; }));
}

TEST(Fleets, FailWithADeadNodeOrAMissingCase) {
  const StoredResults even = fleet_at({100, 100, 100, 100});
  const RunEdit name = [](StoredResult& run) { run.trial.case_name = "a"; };
  expect_fleet_fails(edited(edited_on("n1", even, crash), name), "n1", "it crashed");
  expect_fleet_passes(even + fleet_at({9, 9, 9, 9}, 4, "vgg16"));
  expect_fleet_fails(even + fleet_at({9, 9, 9}, 4, "vgg16"), "n3", "it has no run of");
  expect_fleet_fails(fleet_at({100, 100}) + fleet_at({9}, 4, "vgg16"), "n1", "it has no run of");
  expect_fleet_fails(edited_on("n1", edited(even, with_network("aa")), with_network("bb")), "n1",
                     "it has no run of");
  EXPECT_TRUE(summarize_results(edited_on("n1", even, crash), {}).fleet_fails);
}

TEST(Fleets, FailWithLessHardware) {
  const StoredResults even = fleet_at({100, 100, 100, 100});
  const auto with_memory = [&](double share) {
    return edited_on("n1", even, [=](StoredResult& run) { run.memory_bytes *= share; });
  };
  expect_fleet_fails(with_memory(0.5), "n1", "GiB of memory");
  expect_fleet_passes(with_memory(0.99));
  expect_fleet_passes(with_memory(2));
  const RunEdit fewer_cpus = [](StoredResult& run) { run.hardware["usable_cpus"] = "7"; };
  expect_fleet_fails(edited_on("n1", even, fewer_cpus), "n1", "7 usable CPUs");
  expect_fleet_passes(edited(edited_on("n1", even, fewer_cpus), [](StoredResult& run) {
    run.trial.unit = "numa node " + std::exchange(run.host, "host");
  }));
  const auto on_gpu = [](const char* unit) { return [=](StoredResult& run) { run.trial.unit = unit; }; };
  expect_fleet_fails(edited(even, on_gpu("gpu 0")) + edited(fleet_at({100, 100, 100}), on_gpu("gpu 1")),
                     "n3 gpu 0", "it has 1 GPUs");
}

TEST(Fleets, FailWithAnotherChecksumOfTheSameArithmetic) {
  const auto burn_in = [](size_t nodes, bool repeats) {
    return edited(fleet_at(std::vector<double>(nodes, 100)), [=](StoredResult& run) {
      run.checksum = run.host == "n1" ? "bad" : "good";
      run.checksum_repeats = repeats;
    });
  };
  expect_fleet_fails(burn_in(4, true), "n1", "checksum is bad");
  expect_fleet_fails(burn_in(4, false), "n1", "checksum is bad");
  expect_fleet_fails(burn_in(2, true), "n1", "checksum is bad");
  expect_fleet_passes(burn_in(2, false));
  expect_fleet_passes(
      edited_on("n1", burn_in(4, true), [](StoredResult& run) { run.software["layer_kernels"] = "others"; }));
}

TEST(Fleets, AreNotMadeOfUnlikeMachinesOrOfNights) {
  const StoredResults two = fleet_at({100, 50});
  expect_report_passes(edited_on("n1", two, [](StoredResult& run) { run.hardware["cpu"] = "Atom"; }));
  expect_report_passes(edited_on("n1", two, [](StoredResult& run) { run.hardware["logical_cpus"] = "4"; }));
  expect_report_passes(edited(fleet_at({100, 100, 100, 50, 100}),
                              [](StoredResult& run) { run.unix_seconds += 86400 * run.host.back(); }));
}

TEST(Fleets, AreNotMadeOfOneHostsFoldersBesideItsGpus) {
  const StoredResults gpus = edited(fleet_at({9, 9, 9, 9}, 4, "vgg16"), [](StoredResult& run) {
    run.trial.unit = "gpu " + std::exchange(run.host, "host");
  });
  expect_report_passes(gpus + edited(fleet_at({100, 50}), [](StoredResult& run) {
                         run.file = std::exchange(run.host, "host") + "/result.json";
                       }));
}

TEST(FailedNights, AreNeverSteady) {
  const auto heading = [](size_t first, size_t end) {
    StoredResults runs = stored_runs({100, 101, 99, 100, 100.5, 99.5, 100, 101});
    std::for_each(runs.begin() + first, runs.begin() + end, crash);
    const std::vector<History> histories = trace_histories(runs, {});
    EXPECT_EQ(histories.size(), 1);
    EXPECT_THAT(export_as(kHtml, summarize_results(runs)), HasSubstr(history_verdict(histories.at(0))));
    return history_verdict(histories.at(0));
  };
  EXPECT_EQ(heading(0, 0), "steady over 8 points");
  EXPECT_EQ(heading(2, 3), "failed 1 of 8 times; otherwise no change of speed in 7 points");
  EXPECT_THAT(heading(5, 8), StartsWith("failed 3 of 8 times, and every time since "));
}

TEST(LongHistories, StillPlaceEachChange) {
  Random random(2);
  StoredResults runs;
  for (int i = 0; i < 6000; ++i) {
    runs.push_back(stored_run((i >= 2500 && i < 5900 ? 90 : 100) * random.uniform(0.97F, 1.03F)));
  }
  const std::vector<Period> periods = trace_histories(runs, {}).at(0).periods;
  ASSERT_EQ(periods.size(), 3);
  EXPECT_EQ(periods[1].first, 2500);
  EXPECT_EQ(periods[2].first, 5900);
}

}  // namespace
}  // namespace cnnbench::results
