#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cmath>

#include "base/text.h"
#include "formats/damage.h"
#include "report/result_json.h"
#include "results/export/formats.h"
#include "results/stored/reader.h"
#include "results/stored/result_file.h"
#include "results/stored/stored_result.h"
#include "results/stored_logs.h"
#include "support/temporary_folder.h"

namespace cnnbench::results {
namespace {

using enum ExportFormat;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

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
  measure::Result result{.setup = {.model = "m", .batch_size = 4, .global_batch_size = 8},
                         .timings = {.step_seconds = {0.25, 0.75}, .losses = {2, 1}, .seconds = 1}};
  const StoredResult run = parse_result_file(report::format_result_json(result), false).value();
  EXPECT_EQ(run.fault, "");
  EXPECT_EQ(run.images_per_second, 16);
  EXPECT_EQ(run.replicas, 2);
  EXPECT_EQ(run.step_percentile(0.5), 0.5);

  const auto fault = [&](bool keep) {
    return parse_result_file(report::format_result_json(result), keep)->fault;
  };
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
              formats::fails_saying("a.json", "schema_version 2", "newer"));
  EXPECT_THAT(reading(good.substr(0, 500)), formats::fails_saying("a.json", "cut short"));
  EXPECT_THAT(reading(with_replaced(good, "false", "nay")), formats::fails_saying("damaged at byte"));
  EXPECT_THAT(reading("\x1F\x8B\x08"), formats::fails_saying("compressed"));
  EXPECT_THAT(reading(""), formats::fails_saying("empty"));
  EXPECT_THAT(reading(std::string(100000, '[')), formats::fails_saying("nested"));
  EXPECT_THAT(reading(R"({"schema_version": 1, "images_per_sec": 1e999})"),
              formats::fails_saying("too large"));
  EXPECT_THAT(reading(R"({"name": "x"})"), formats::fails_saying("holds no result"));
  EXPECT_THAT([] { read_results("/no/such/file"); }, formats::fails_saying("/no/such/file", "No such file"));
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
  EXPECT_FALSE(reading.results[1].usable());
  EXPECT_THAT(reading.notes, ElementsAre(HasSubstr("did not finish")));
}

TEST(StoredFiles, DamagedAtRandomAreRefusedOrReported) {
  Random random(9);
  const std::string json = with_replaced(sample_file("version_0.1.0.json"), "  ", "");
  const std::string log =
      "$ mpirun -np 2 python tf_cnn_benchmarks.py --model resnet50 \\\n> --x='a b' 2>&1\n" +
      written_by(kHorovodLog, {"[1,0] ", "[1,1] "}) + kOriginalLog;
  StoredResults all;
  for (int round = 0; round < 1000; ++round) {
    formats::is_refused([&] {
      std::ranges::move(import_log(formats::mutate(formats::mutate(log, random), random)),
                        std::back_inserter(all));
    });
    formats::is_refused([&] {
      if (std::optional<StoredResult> run = parse_result_file(formats::mutate(json, random), false)) {
        all.push_back(*run);
      }
    });
  }
  for (StoredResult& run : all) {
    find_fault(run, false);
    run.unix_seconds = 0;
    EXPECT_TRUE(!run.usable() || run.images_per_second > 0);
  }
  ASSERT_GT(all.size(), 1500);
  EXPECT_EQ(std::ranges::count(export_as(kCsv, summarize_results(all)), '\n'), all.size() + 1);
  EXPECT_THAT(export_as(kHtml, summarize_results(all)),
              testing::Not(testing::AnyOf(HasSubstr("\"nan"), HasSubstr("\"-nan"))));
}

}  // namespace
}  // namespace cnnbench::results
