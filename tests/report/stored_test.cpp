#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cmath>

#include "base/text.h"
#include "formats/damage.h"
#include "report/analysis/comparison.h"
#include "report/export/formats.h"
#include "report/html/page.h"
#include "report/result_json.h"
#include "report/stored/log_import.h"
#include "report/stored/reader.h"
#include "report/stored/result_file.h"
#include "report/stored/run_facts.h"
#include "support/temporary_folder.h"

namespace cnnbench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

std::string sample_file(const std::string& name) {
  return read_file_if_present(std::filesystem::path(CNNBENCH_REPORT_DATA) / name).value();
}

std::string with_replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  for (size_t at = text.find(old_part); at != std::string::npos;
       at = text.find(old_part, at + new_part.size())) {
    text.replace(at, old_part.size(), new_part);
  }
  return text;
}

const std::string kOriginalLog =
    "TensorFlow:  1.12\nModel:       resnet50\nDataset:     imagenet (synthetic)\nMode:        training\n"
    "SingleSess:  False\nBatch size:  128 global\n             64 per device\nNum batches: 20\nNum epochs:  "
    "0.00\n"
    "Devices:     ['/gpu:0', '/gpu:1']\nData format: NCHW\nOptimizer:   sgd\nVariables:   replicated\n"
    "AllReduce:   None\n==========\nRunning warm up\nDone warm up\nStep\tImg/sec\ttotal_loss\n"
    "1\timages/sec: 640.0 +/- 0.0 (jitter = 0.0)\t7.717\n10\timages/sec: 631.5 +/- 1.0 (jitter = "
    "2.0)\t7.690\n"
    "20\timages/sec: 630.1 +/- 0.8 (jitter = 2.1)\t7.512\n--------\ntotal images/sec: 629.52\n--------\n";

const std::string kHorovodLog = with_replaced(kOriginalLog, "'/gpu:", "'horovod/gpu:");

// Each line once for each prefix, as from processes that run in step.
std::string spoken_by(const std::string& log, const std::vector<std::string>& prefixes) {
  std::string mixed;
  for (const std::string& line : split(log, '\n')) {
    for (const std::string& prefix : prefixes) {
      mixed += prefix + line + "\n";
    }
  }
  return mixed;
}

// A speed for each sound run, and 0 for each other.
std::vector<double> speeds_in(const std::string& contents, const std::string& name = "run.log") {
  const TemporaryFolder folder;
  std::vector<double> speeds;
  for (const StoredResult& run : read_results(folder.write(name, contents)).results) {
    speeds.push_back(run.sound() ? run.images_per_second : 0);
  }
  return speeds;
}

TEST(StoredFiles, OfTheFirstReleaseOpenWhole) {
  const StoredResult run = parse_result_file(sample_file("version_0.1.0.json"), false).value();
  EXPECT_EQ(run.fault, "");
  EXPECT_THAT(run.configuration,
              IsSupersetOf({Pair("model", "resnet20"), Pair("batch_size", "8"), Pair("device", "cpu"),
                            Pair("engine", "native"), Pair("precision", "fp32")}));
  EXPECT_EQ(run.fact("threads"), "2");
  EXPECT_EQ(run.fact("cnnbench"), "0.1.0");
  EXPECT_EQ(run.step_seconds.size(), 10);
  EXPECT_EQ(run.losses.size(), 10);
  EXPECT_GT(run.peak_memory_bytes, 1e6);

  const StoredResult logged = import_log(sample_file("version_0.1.0.log")).at(0);
  EXPECT_NEAR(logged.images_per_second, run.images_per_second, 0.005);
  EXPECT_THAT(run.configuration, IsSupersetOf(logged.configuration));
  EXPECT_THAT(run.software, IsSupersetOf(logged.software));
  EXPECT_EQ(logged.software.size(), 2);
}

TEST(StoredFiles, OfThisVersionGiveWhatWasWritten) {
  Result result{.setup = {.model = "m", .batch_size = 4, .global_batch_size = 8},
                .timings = {.step_seconds = {0.25, 0.75}, .losses = {2, 1}, .seconds = 1}};
  const StoredResult run = parse_result_file(format_result_json(result), false).value();
  EXPECT_EQ(run.fault, "");
  EXPECT_EQ(run.images_per_second, 16);
  EXPECT_EQ(run.replicas, 2);
  EXPECT_EQ(run.step_percentile(0.5), 0.5);

  const auto fault = [&](bool keep) { return parse_result_file(format_result_json(result), keep)->fault; };
  result.timings.losses[1] = NAN;
  EXPECT_THAT(fault(false), HasSubstr("diverged"));
  EXPECT_EQ(fault(true), "");
  result.timings.losses[1] = 1;
  result.warnings.push_back({.code = "constant_logits"});
  EXPECT_THAT(fault(false), HasSubstr("dead"));
  result.partial = true;
  EXPECT_THAT(fault(true), HasSubstr("partial"));
}

TEST(StoredFiles, ThatCannotBeReadSayWhy) {
  const std::string good = sample_file("version_0.1.0.json");
  const auto reading = [](const std::string& contents) {
    return [contents] { speeds_in(contents, "a.json"); };
  };
  EXPECT_THAT(reading(with_replaced(good, "\"schema_version\": 1", "\"schema_version\": 2")),
              fails_saying("a.json", "schema_version 2", "newer"));
  EXPECT_THAT(reading(good.substr(0, 500)), fails_saying("a.json", "cut short"));
  EXPECT_THAT(reading(with_replaced(good, "false", "nay")), fails_saying("damaged at byte"));
  EXPECT_THAT(reading("\x1F\x8B\x08"), fails_saying("compressed"));
  EXPECT_THAT(reading(""), fails_saying("empty"));
  EXPECT_THAT(reading(std::string(100000, '[')), fails_saying("nested"));
  EXPECT_THAT(reading(R"({"schema_version": 1, "images_per_sec": 1e999})"), fails_saying("too large"));
  EXPECT_THAT(reading(R"({"name": "x"})"), fails_saying("holds no result"));
  EXPECT_THAT([] { read_results("/no/such/file"); }, fails_saying("/no/such/file", "No such file"));
  EXPECT_THAT(speeds_in(R"({"schema_version": 1, "images_per_sec": -3})", "a.json"), ElementsAre(0));
  EXPECT_EQ(speeds_in("\xEF\xBB\xBF" + with_replaced(good, "\n", "\r\n"), "a.JSON"), speeds_in(good, "a"));
}

TEST(StoredFolders, CountEachRunOnceAndLoseNoDamagedOne) {
  const TemporaryFolder folder;
  const std::string good = sample_file("version_0.1.0.json");
  folder.write("run10.json", good);
  folder.write("run10.log", sample_file("version_0.1.0.log"));
  folder.write("run9.json", good.substr(0, 200));
  folder.write(".unfinished/result.json", good);
  folder.write("notes.txt", "nothing");
  folder.write("trace.json", "[1, 2]");
  folder.write("x/trial-1/output.log", kOriginalLog);
  folder.write("x/trial-1/result.json", R"({"schema_version": 1, "images_per_sec": null,
      "trial": {"case": "big", "number": 1, "status": "out_of_memory", "reason": "It ran out of memory."}})");
  std::filesystem::create_directory_symlink(folder.path(), folder.path() / "loop");
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);

  const Reading reading = read_results(folder.path());
  ASSERT_EQ(reading.results.size(), 3);
  EXPECT_THAT(reading.results[0].fault, HasSubstr("cut short"));
  EXPECT_EQ(reading.results[1].file.filename(), "run10.json");
  EXPECT_EQ(reading.results[2].fault, "It ran out of memory");
  EXPECT_THAT(reading.notes, ElementsAre(HasSubstr("run9.json"), HasSubstr("3 files")));
}

TEST(StoredFolders, OfAnUnfinishedSuiteShowTheCasesThatNeverRan) {
  const TemporaryFolder folder;
  folder.write("cases/a/trial-1/result.json", sample_file("version_0.1.0.json"));
  folder.write("suite.json", R"({"layout_version": 1, "finished": false,
      "cases": [{"name": "ran", "folder": "cases/a"}, {"name": "hung", "folder": "cases/b"}]})");
  const Reading reading = read_results(folder.path());
  ASSERT_EQ(reading.results.size(), 2);
  EXPECT_EQ(reading.results[1].trial.case_name, "hung");
  EXPECT_FALSE(reading.results[1].sound());
  EXPECT_THAT(reading.notes, ElementsAre(HasSubstr("did not finish")));
}

TEST(Logs, GiveTheRunsFacts) {
  const StoredResult run =
      import_log(
          "+ python tf_cnn_benchmarks.py --model resnet50 --use_fp16=True --xla=false 2>&1\n"
          "2018-11-09 17:04:05.1: I gpu_device.cc:1] (device: 0, name: Tesla V100, pci bus id: 0)\n" +
          kOriginalLog)
          .at(0);
  EXPECT_THAT(run.configuration,
              IsSupersetOf({Pair("model", "resnet50"), Pair("input", "synthetic"), Pair("replicas", "2"),
                            Pair("precision", "fp16"), Pair("--noxla", "given"), Pair("device", "gpu")}));
  EXPECT_EQ(run.fact("gpu"), "Tesla V100");
  EXPECT_EQ(run.fact("TensorFlow"), "1.12");
  EXPECT_EQ(run.unix_seconds, 1541783045);
  EXPECT_THAT(run.losses, ElementsAre(7.717, 7.690, 7.512));
  EXPECT_DOUBLE_EQ(run.step_seconds.at(0), 0.2);

  const StoredResult stored = parse_result_file(format_imported_result(run), false).value();
  EXPECT_THAT(differences_between({&run}, {&stored}), ElementsAre());
  EXPECT_EQ(stored.images_per_second, 629.52);
  EXPECT_EQ(stored.step_numbers, run.step_numbers);
  EXPECT_EQ(stored.unix_seconds, run.unix_seconds);
}

TEST(Logs, ReadAlikeHoweverTheyWereKept) {
  const Facts facts = import_log(kOriginalLog).at(0).configuration;
  std::string wide = "\xFF\xFE";
  for (const char c : kOriginalLog) {
    wide += {c, '\0'};
  }
  EXPECT_THAT(speeds_in(wide), ElementsAre(629.52));
  for (const std::string& log :
       {with_replaced(kOriginalLog, "\n", "\r\n"), with_replaced(kOriginalLog, "\t", "    "),
        with_replaced(kOriginalLog, "\n", "\x1b[0m\n\x1b[32m"),
        with_replaced(kOriginalLog, "\n",
                      "\nW1109 17:04:05.1 140 deprecation.py:3] Model: \"x\" is deprecated\n"),
        with_replaced(kOriginalLog, "64 per", "64.0 per"),
        with_replaced(kOriginalLog, "629.52", "629.522018-11-09 I"),
        with_replaced(kOriginalLog, "training", "BenchmarkMode.TRAIN"),
        spoken_by(kOriginalLog, {"[1,0]<stdout>:"}), spoken_by(kOriginalLog, {"[0] "}),
        spoken_by(kOriginalLog, {" 0: "}), spoken_by(kOriginalLog, {"job_1  | "}),
        spoken_by(kOriginalLog, {"2019-01-02T03:04:05.6Z "}),
        spoken_by(kOriginalLog, {"INFO:tensorflow:"})}) {
    const StoredResults runs = import_log(log);
    ASSERT_EQ(runs.size(), 1) << log;
    EXPECT_EQ(runs[0].images_per_second, 629.52) << log;
    EXPECT_EQ(runs[0].configuration, facts) << log;
    EXPECT_THAT(runs[0].step_numbers, ElementsAre(1, 10, 20)) << log;
  }
}

TEST(Logs, OfEarlyVersionsAndOtherModes) {
  const StoredResult early =
      import_log(
          "TensorFlow:  1.1\nModel:       vgg16\nMode:        forward-only\nBatch size:  32 global\n         "
          "    32 per device\n"
          "Devices:     ['/gpu:0']\n==========\n1\timages/sec: 99.0\t0.000\ntotal images/sec: 98.50\n")
          .at(0);
  EXPECT_EQ(early.fact("mode"), "forward_only");
  EXPECT_EQ(early.images_per_second, 98.5);
  const StoredResult worker =
      import_log(
          "Model:       vgg16\nBatch size:  32 global\n             32 per device\n"
          "Devices:     ['/job:worker/task:4/cpu:0']\n10\timages/sec: 6.0\t7.000\ntotal images/sec: 47.00\n")
          .at(0);
  EXPECT_EQ(worker.replicas, 8);
  EXPECT_THAT(import_log("grep 'total images/sec: ' run.log\n"), ElementsAre());
  const std::string no_total = kOriginalLog.substr(0, kOriginalLog.find("-----"));
  const std::string evaluated =
      no_total + "Done with training\nPrecision @ 1 = 0.7500 recall @ 5 = 0.9000 [100 examples]\n";
  EXPECT_THAT(speeds_in(evaluated), ElementsAre(630.1));
  EXPECT_EQ(import_log(evaluated).at(0).top_5, 0.9);
  const std::string pass =
      "Accuracy @ 1 = 0.5000 Accuracy @ 5 = 0.8000 [9 examples]\ntotal images/sec: 7.00\n";
  const StoredResults polled = import_log(kOriginalLog.substr(0, kOriginalLog.find("Running")) + pass + pass);
  ASSERT_EQ(polled.size(), 2);
  EXPECT_EQ(polled[1].fact("model"), "resnet50");
  EXPECT_THAT(speeds_in("total images/sec: 1.50\ntotal images/sec: 2.50\n"), ElementsAre(1.5, 2.5));
}

TEST(Logs, HoldSeveralRunsOrRanks) {
  const std::string second = with_replaced(kOriginalLog, "629.52", "500.00");
  EXPECT_THAT(speeds_in(kOriginalLog + second), ElementsAre(629.52, 500));
  const std::string crashed =
      with_replaced(kOriginalLog.substr(0, kOriginalLog.find("Done")), "128 global", "512 global");
  EXPECT_THAT(speeds_in(crashed + kOriginalLog), ElementsAre(0, 629.52));
  EXPECT_EQ(import_log(crashed + kOriginalLog).at(1).configuration,
            import_log(kOriginalLog).at(0).configuration);
  for (const std::string& job : {spoken_by(kHorovodLog, {"[1,0]<stdout>:", "[1,1]<stdout>:"}),
                                 spoken_by(kHorovodLog, {"", ""}), kHorovodLog + kHorovodLog}) {
    EXPECT_THAT(speeds_in(job), ElementsAre(629.52)) << job;
    EXPECT_THAT(speeds_in(job + with_replaced(job, "629.52", "629.00")), ElementsAre(629.52, 629)) << job;
  }
  const StoredResults hosts = import_log(spoken_by(kOriginalLog, {"node1: ", "node2: "}));
  ASSERT_EQ(hosts.size(), 2);
  EXPECT_EQ(hosts[1].host, "node2");
}

TEST(Logs, CutOffOrDivergedGiveNoSpeed) {
  const size_t total_end = kOriginalLog.find("629.52") + 6;
  for (size_t length = 0; length <= kOriginalLog.size(); ++length) {
    for (const StoredResult& run : import_log(kOriginalLog.substr(0, length))) {
      EXPECT_EQ(run.sound(), length >= total_end) << length;
    }
  }
  EXPECT_THAT(speeds_in(with_replaced(kOriginalLog, "7.690", "nan")), ElementsAre(0));
  EXPECT_THAT(speeds_in(with_replaced(kOriginalLog, ")\t7.", ")\t0.000\t1.000\t1.")), ElementsAre(0));
  const std::string ours = sample_file("version_0.1.0.log");
  const std::string stopped = with_replaced(ours, "Num batches: 10", "Num batches: 100");
  EXPECT_THAT(speeds_in(stopped), ElementsAre(testing::Gt(0)));
  EXPECT_THAT(speeds_in(with_replaced(stopped, "Engine:", "")), ElementsAre(0));
  EXPECT_THAT(speeds_in(ours + "error: after 9 timed steps, the fixed step of replica 0 gave\n"),
              ElementsAre(0));
}

TEST(StoredFiles, DamagedAtRandomAreRefusedOrReported) {
  Random random(9);
  const std::string json = with_replaced(sample_file("version_0.1.0.json"), "  ", "");
  StoredResults all;
  for (int round = 0; round < 1000; ++round) {
    std::ranges::move(import_log(mutate(mutate(kHorovodLog + kOriginalLog, random), random)),
                      std::back_inserter(all));
    is_refused([&] {
      if (std::optional<StoredResult> run = parse_result_file(mutate(json, random), false)) {
        all.push_back(*run);
      }
    });
  }
  for (StoredResult& run : all) {
    find_fault(run, false);
    run.unix_seconds = 0;
    EXPECT_TRUE(!run.sound() || run.images_per_second > 0);
  }
  ASSERT_GT(all.size(), 1500);
  EXPECT_EQ(std::ranges::count(results_csv(all), '\n'), all.size() + 1);
  EXPECT_THAT(results_html(all, {}, {}),
              testing::Not(testing::AnyOf(HasSubstr("\"nan"), HasSubstr("\"-nan"))));
}

}  // namespace
}  // namespace cnnbench
