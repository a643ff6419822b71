// PerfZero's files, those of --benchmark_log_dir, and folders in which a run left several.

#include <gmock/gmock.h>

#include "base/random.h"
#include "base/text.h"
#include "formats/damage.h"
#include "results/stored/result_file.h"
#include "results/stored/run_records.h"
#include "results/stored_logs.h"

namespace cnnbench::results {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kPerfZeroSummary = R"({
  "execution_timestamp": 1580876752.6,
  "benchmark_result": {"name": "scripts.leading_indicators_test.A.benchmark_b", "wall_time": 0.2, "succeeded": true,
    "extras": [{"name": "examples_per_sec", "value": 629.5231}, {"name": "last_average_loss", "value": 7.5}],
    "metrics": [], "trial_id": 2},
  "benchmark_info": {"harness_name": "perfzero", "has_exception": false},
  "ml_framework_info": {"name": "tensorflow", "version": "1.12.0"},
  "system_info": {"hostname": "node", "accelerator_model": "Tesla V100"}
})";
const std::string kPerfZeroStart =
    "2020-02-05 04:25:52,683 INFO: Starting benchmark execution: "
    "scripts.leading_indicators_test.A.benchmark_b\n";
const std::string kPerfZeroEnd =
    "2020-02-05 04:26:52,683 INFO: Benchmark execution for x completed with summary:\n " + kPerfZeroSummary +
    "\n";

const std::string kBenchmarkRun =
    R"({"model_name": "resnet50", "run_date": "2020-02-05T04:25:53.000000Z", "tensorflow_version": {"version": "1.12.0"},
        "run_parameters": [{"name": "batch_size", "long_value": 128}, {"name": "batch_size_per_device", "long_value": 64},
        {"name": "devices", "string_value": "['/gpu:0', '/gpu:1']"}, {"name": "mode", "string_value": "training"},
        {"name": "num_batches", "long_value": 20}]})";

std::string logged_metric(const std::string& name, double value, int step, int minute = 26) {
  return formatted(
      R"({{"name": "{}_examples_per_sec", "value": {}, "unit": null, "global_step": {}, "timestamp": "2020-02-05T04:{}:00.000000Z"}})"
      "\n",
      name, value, step, minute);
}

const std::string kMetrics = logged_metric("current", 640.01, 1) + logged_metric("average", 629.5231, 20);

TEST(PerfZeroFiles, GiveOneRunInAnyCombination) {
  for (int present = 1; present < 16; ++present) {
    const TemporaryFolder folder;
    const auto write = [&](int bit, const char* name, const std::string& text) {
      if ((present & bit) != 0) {
        folder.write(name, text);
      }
    };
    write(1, "out/id/perfzero_summary.json", kPerfZeroSummary);
    write(2, "out/id/perfzero.log", kPerfZeroStart + kPerfZeroEnd);
    write(4, "out/id/benchmark_run.log", kBenchmarkRun);
    write(4, "out/id/metric.log", kMetrics);
    write(8, "console.txt", kPerfZeroStart + kOriginalLog + kPerfZeroEnd);
    const Reading reading = read_results(folder.path());
    ASSERT_THAT(speeds_of(reading.results), ElementsAre(testing::DoubleNear(629.52, 0.005))) << present;
    EXPECT_THAT(reading.notes, ElementsAre()) << present;
    const StoredResult& run = reading.results[0];
    EXPECT_EQ(run.trial.case_name, present == 4 ? "" : "leading_indicators_test.A.benchmark_b") << present;
    EXPECT_EQ(run.replicas, present < 4 ? 0 : 2) << present;
    EXPECT_EQ(run.fact("TensorFlow"), "1.12") << present;
    EXPECT_EQ(run.fact("precision"), "") << present;
    EXPECT_NEAR(run.unix_seconds, 1580876752, 2) << present;
    const StoredResult stored = parse_result_file(format_imported_result(run), false).value();
    EXPECT_EQ(std::tie(stored.trial.case_name, stored.host, stored.configuration),
              std::tie(run.trial.case_name, run.host, run.configuration));
  }
}

TEST(PerfZeroFiles, ShowFailures) {
  const auto failure = [](const std::string& old_part, const std::string& new_part) {
    const TemporaryFolder folder;
    folder.write("perfzero_summary.json", with_replaced(kPerfZeroSummary, old_part, new_part));
    folder.write("benchmark_run.log", kBenchmarkRun);
    folder.write("metric.log", kMetrics);
    const StoredResults runs = read_results(folder.path()).results;
    return runs.size() == 1 ? runs[0].failure() : "several runs";
  };
  EXPECT_THAT(failure("false", "true"), HasSubstr("exception"));
  EXPECT_THAT(failure("7.5}", "NaN}"), HasSubstr("diverged"));
  EXPECT_THAT(failure("[]", R"([{"name": "top_1", "value": 0.5, "min_value": 0.7}])"),
              HasSubstr("at least 0.7"));
  EXPECT_THAT([&] { failure("examples_per_sec", "max_batch_size"); },
              formats::fails_saying("reports no examples_per_sec"));
  EXPECT_THAT(speeds_in(kPerfZeroStart, "perfzero.log"), ElementsAre(0));
  EXPECT_THAT(speeds_in_files({{"1/perfzero_summary.json", kPerfZeroSummary},
                               {"2/perfzero_summary.json", with_replaced(kPerfZeroSummary, "5231", "5239")}}),
              ElementsAre(629.5231, 629.5239));
  Random random(4);
  for (int round = 0; round < 300; ++round) {
    formats::is_refused([&] {
      for (const RunRecord& record :
           read_benchmark_log(formats::mutate(kBenchmarkRun, random), kMetrics).records) {
        EXPECT_GE(record.result.replicas, 0);
      }
    });
    formats::is_refused(
        [&] { EXPECT_LE(read_perfzero_log(formats::mutate(kPerfZeroEnd, random)).records.size(), 1); });
  }
}

TEST(BenchmarkLogs, GiveOnlyTheRunThatTheyDescribe) {
  const auto speeds = [](const std::string& metrics) {
    return speeds_in_files({{"benchmark_run.log", kBenchmarkRun}, {"metric.log", metrics}});
  };
  const std::string earlier = logged_metric("current", 90, 1, 10) + logged_metric("average", 99, 20, 10);
  EXPECT_THAT(speeds(earlier + kMetrics), ElementsAre(629.5231));
  EXPECT_THAT(read_benchmark_log(kBenchmarkRun, earlier + kMetrics).remarks,
              ElementsAre(HasSubstr("only its last run")));
  EXPECT_THAT(speeds_in_files({{"benchmark_run.log", kBenchmarkRun},
                               {"metric.log", earlier + kMetrics},
                               {"benchmark_run.log.1", with_replaced(kBenchmarkRun, ":25:", ":09:")},
                               {"metric.log.1", earlier}}),
              ElementsAre(629.5231, 99));
  EXPECT_THAT(speeds(earlier), ElementsAre(0));
  EXPECT_THAT(speeds(kMetrics.substr(0, kMetrics.size() - 9)), ElementsAre(0));
  EXPECT_THAT([] { speeds_in(kMetrics, "metric.log"); }, formats::fails_saying("benchmark_run.log"));
  const std::string chief = with_replaced(kBenchmarkRun, "'/gpu", "'/job:worker/task:0/gpu");
  EXPECT_EQ(read_benchmark_log(chief, logged_metric("average", 1800, 60)).records.at(0).result.replicas, 6);
}

TEST(StoredFolders, ShowWhatDiedAmongNumberedRuns) {
  const auto speeds_with = [](const std::string& name, const std::string& text, const std::string& log) {
    const TemporaryFolder folder;
    folder.write("rack/cn1.log", log);
    folder.write("rack/cn2.log", with_total(log, 700));
    folder.write("rack/gpu1/a.log", with_total(log, 800));
    folder.write("rack/gpu2/a.log", with_total(log, 900));
    folder.write("rack/" + name, text);
    std::vector<double> speeds = speeds_of(read_results(folder.path()).results);
    std::erase_if(speeds, [](double speed) { return speed > 0; });
    return speeds;
  };
  const std::string crash = "Traceback (most recent call last):\nImportError: libcuda.so.1\n";
  EXPECT_THAT(speeds_with("cn3.log", crash, kOriginalLog), ElementsAre(0));
  EXPECT_THAT(speeds_with("cn3.log", "", kOriginalLog), ElementsAre(0));
  EXPECT_THAT(speeds_with("gpu3/a.log", "Loading modules\n", kOriginalLog), ElementsAre(0));
  EXPECT_THAT(speeds_with("cn3.log", crash, kHorovodLog), ElementsAre(0));
  EXPECT_THAT(speeds_with("cn3.log", "", kHorovodLog), testing::IsEmpty());
  EXPECT_THAT(speeds_with("cn3.log", "Copied the data set\n", kOriginalLog), testing::IsEmpty());
  EXPECT_THAT(speeds_with("cn1.err", crash, kOriginalLog), testing::IsEmpty());
}

TEST(StoredFolders, KeepALogOfAnotherRunWithTheSameSpeed) {
  const std::string log = sample_file("version_0.1.0.log");
  const size_t first = log.find("images/sec: ") + 12;
  EXPECT_EQ(speeds_in_files({{"a.json", sample_file("version_0.1.0.json")}, {"logs/a.log", log}}).size(), 1);
  EXPECT_EQ(speeds_in_files({{"a.json", sample_file("version_0.1.0.json")},
                             {"b.log", std::string(log).insert(first, "1")}})
                .size(),
            2);
}

}  // namespace
}  // namespace cnnbench::results
