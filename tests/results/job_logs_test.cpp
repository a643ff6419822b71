// Logs that hold the lines of several processes, and the workers' logs of one job.

#include <gmock/gmock.h>

#include <functional>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "results/analysis/estimate.h"
#include "results/stored/result_file.h"
#include "results/stored_logs.h"

namespace cnnbench::results {
namespace {

using testing::ElementsAre;

// Makes a prefix from the number of a line and that of its process.
using PrefixMaker = std::function<std::string(int64_t line, int64_t process)>;

// Parts that ignore the process, in any order, around one that names it if `names_process`.
PrefixMaker random_prefix(Random& random, bool names_process) {
  const int64_t pace = 1 + random.below(12);
  const std::vector<PrefixMaker> clocks = {
      [=](int64_t n, int64_t) { return formatted("[{}] ", 1600000000 + n / pace); },
      [=](int64_t n, int64_t) {
        return formatted("2021-03-04T10:{:02}:{:02}.{}Z ", n / pace / 60, n / pace % 60, n * 7919 % 1000);
      },
      [=](int64_t n, int64_t) { return formatted("Jan {:2} 03:04:{:02} ", 1 + n / 29, n / pace % 60); },
      [=](int64_t n, int64_t) {
        return formatted("I11{:02} 17:04:{:02}.1 140 cnn_util.py:88] ", 1 + n / 31, n % 60);
      },
      [=](int64_t n, int64_t) { return formatted("[{:9.3f}] ", 0.37 * static_cast<double>(n)); },
      [=](int64_t n, int64_t) { return formatted("{}: ", n); },
      [=](int64_t n, int64_t) { return formatted("#7 {}s ", n / pace); },
      [](int64_t, int64_t) { return std::string("> "); },
      [](int64_t, int64_t) { return std::string("INFO:tensorflow:"); },
      [](int64_t, int64_t) { return std::string("build\tRun it\t"); },
      [](int64_t, int64_t) { return std::string("\x1b[36mcnnbench: \x1b[0m"); }};
  const std::vector<PrefixMaker> names = {
      [](int64_t, int64_t p) { return formatted("[1,{}]<stdout>:", p); },
      [](int64_t, int64_t p) { return formatted("{:2}: ", p); },
      [](int64_t, int64_t p) { return formatted("[pod/job-worker-{}/tf] ", p); },
      [](int64_t, int64_t p) { return formatted("10.0.0.{}: ", p); },
      [](int64_t, int64_t p) { return formatted("python[{}]: ", 4711 + p); },
      [](int64_t, int64_t p) { return formatted("(node{} gpu={}) ", p / 2, p % 2); }};
  std::vector<PrefixMaker> parts;
  for (int64_t i = random.below(4); i > 0; --i) {
    parts.push_back(clocks[random.below(std::ssize(clocks))]);
  }
  if (names_process) {
    const PrefixMaker& name = names[random.below(std::ssize(names))];
    parts.insert(parts.begin() + random.below(std::ssize(parts) + 1), name);
  }
  return [parts](int64_t line, int64_t process) {
    std::string prefix;
    for (const PrefixMaker& part : parts) {
      prefix += part(line, process);
    }
    return prefix;
  };
}

// Each process keeps the order of its own lines.
std::string shuffled_together(const std::vector<std::string>& logs, const PrefixMaker& prefix,
                              Random& random) {
  std::vector<std::vector<std::string>> waiting;
  size_t left = 0;
  for (const std::string& log : logs) {
    std::ranges::reverse(waiting.emplace_back(split(log, '\n')));
    left += waiting.back().size();
  }
  std::string mixed;
  for (int64_t line = 0; left > 0;) {
    if (const int64_t process = random.below(std::ssize(logs)); !waiting[process].empty()) {
      mixed += prefix(line++, process) + waiting[process].back() + "\n";
      waiting[process].pop_back();
      --left;
    }
  }
  return mixed;
}

std::multiset<std::string> described_runs(const std::string& log) {
  std::multiset<std::string> runs;
  for (const StoredResult& run : import_log(log)) {
    runs.insert(testing::PrintToString(
        std::tuple(run.images_per_second, run.fault, run.configuration, run.step_numbers, run.losses)));
  }
  return runs;
}

TEST(LogPrefixes, ChangeNoResult) {
  const std::string command = "+ python tf_cnn_benchmarks.py --model resnet50 \\\n --use_fp16\n";
  const std::string session = command + kOriginalLog + with_total(kOriginalLog, 600);
  std::vector<std::string> programs;
  for (const char* model : {"alexnet", "vgg16", "lenet5", "overfeat"}) {
    programs.push_back(
        with_replaced(with_total(session, 100.0 * std::ssize(programs) + 50), "resnet50", model));
  }
  const std::multiset<std::string> separate = described_runs(join(programs, ""));
  ASSERT_EQ(separate.size(), 8);
  Random random(18);
  for (int round = 0; round < 200; ++round) {
    const std::string alone = shuffled_together({session}, random_prefix(random, round % 2 == 0), random);
    ASSERT_EQ(described_runs(alone), described_runs(session)) << alone;
    const std::string together = shuffled_together(programs, random_prefix(random, true), random);
    ASSERT_EQ(described_runs(together), separate) << together;
    const std::string job =
        shuffled_together({kHorovodLog, kHorovodLog}, random_prefix(random, round % 2 == 0), random);
    ASSERT_THAT(speeds_of(import_log(job)), ElementsAre(629.52)) << job;
  }
}

TEST(LogPrefixes, MayVaryInLengthOrBeLost) {
  const PrefixMaker aged = [](int64_t n, int64_t p) {
    return formatted("{}{}s node{} ", n > 20 ? "1m " : "", n, p);
  };
  Random random(3);
  const StoredResults runs = import_log(
      shuffled_together({kOriginalLog, with_replaced(kOriginalLog, "resnet50", "vgg16")}, aged, random));
  ASSERT_THAT(speeds_of(runs), ElementsAre(629.52, 629.52));
  EXPECT_NE(runs[0].host, runs[1].host);
  EXPECT_THAT(speeds_in(with_replaced(written_by(kHorovodLog, {"[0] ", "[1] "}), "[1] 10\t", "10\t")),
              ElementsAre(629.52));
  std::string squeezed = written_by(with_replaced(kOriginalLog, "\t", "#011"), {"> "});
  for (int i = 0; i < 4; ++i) {
    squeezed = with_replaced(squeezed, "  ", " ");
  }
  EXPECT_EQ(described_runs(squeezed), described_runs(kOriginalLog));
}

TEST(LoggedWorkers, AreOneRunWithTheChiefsTotal) {
  EXPECT_THAT(speeds_in(worker_log(1, 1300, false) + worker_log(0, 1250, false)), ElementsAre(1250));
  EXPECT_THAT(fact_of_each(worker_log(0, 1250, false), "--nocross_replica_sync"), ElementsAre("given"));
  const std::string server =
      worker_log(0, 0).substr(0, worker_log(0, 0).find("Running")) + "Running parameter server 0\n";
  const TemporaryFolder folder;
  folder.write("n1/out.log", worker_log(0, 1250));
  folder.write("n2/out.log", worker_log(1, 1250));
  folder.write("n3/out.log", server);
  EXPECT_THAT(speeds_of(read_results(folder.path()).results), ElementsAre(1250));
  EXPECT_THAT(speeds_in(server + worker_log(0, 1250) + worker_log(1, 1251)), ElementsAre(1250));
  EXPECT_THAT(speeds_in_files({{"a.log", worker_log(1, 1251)}, {"b.log", worker_log(0, 1250)}}),
              ElementsAre(1250));
  EXPECT_THAT(
      speeds_in_files({{"rank.0/stdout", kHorovodLog}, {"rank.1/stdout", with_total(kHorovodLog, 640)}}),
      ElementsAre(629.52));
  EXPECT_THAT(speeds_in_files({{"a.log", kHorovodLog}, {"b.log", with_total(kHorovodLog, 629.6)}}),
              ElementsAre(629.52));
  const auto started = [](int task) {
    const std::string log = worker_log(task, 0);
    return formatted("+ python tf_cnn_benchmarks.py --use_fp16 --task_index={}\n", task) +
           log.substr(0, log.find("Running"));
  };
  EXPECT_THAT(fact_of_each(started(0) + started(1) + written_by(kStepsOnly, {"", ""}), "precision"),
              ElementsAre("fp16"));
  const auto cut = [](const std::string& log) { return log.substr(0, log.find("20\t")); };
  EXPECT_THAT(speeds_in(cut(worker_log(0, 1)) + worker_log(1, 1250)), ElementsAre(1250));
  EXPECT_THAT(speeds_in(worker_log(0, 1250, false) + cut(worker_log(1, 1, false))), ElementsAre(0));
}

TEST(LoggedWorkers, OfRepeatedTrialsStayApart) {
  const std::string job = written_by(kHorovodLog, {"", ""});
  EXPECT_THAT(speeds_in_files({{"a.log", job}, {"b.log", with_total(job, 629.53)}}),
              ElementsAre(629.52, 629.53));
  EXPECT_THAT(speeds_in_files({{"a.log", worker_log(0, 1250)}, {"b.log", worker_log(0, 1250.01)}}),
              ElementsAre(1250, 1250.01));
  EXPECT_THAT(speeds_in_files({{"trial1.log", kHorovodLog}, {"trial2.log", with_total(kHorovodLog, 629.6)}}),
              ElementsAre(629.52, 629.6));
  EXPECT_THAT(speeds_in(kHorovodLog + with_total(kHorovodLog, 631) + with_total(kHorovodLog, 633)),
              ElementsAre(629.52, 631, 633));
  std::vector<std::pair<std::string, std::string>> files;
  std::vector<double> totals;
  for (int trial = 0; trial < 40; ++trial) {
    totals.push_back(1250 + trial);
    for (const int task : {0, 1}) {
      files.emplace_back(formatted("host{}/{}.log", task, trial),
                         worker_log(task, totals.back() + 0.25 * task));
    }
  }
  EXPECT_EQ(speeds_in_files(files), totals);
}

TEST(LoggedWorkers, CountOnceWhereEachWasImportedByItself) {
  const auto runs_among = [](const std::string& key) {
    const TemporaryFolder folder;
    for (const int i : {0, 1, 2}) {
      const std::string json = format_imported_result(import_log(worker_log(0, 1250 + 0.1 * i)).at(0));
      folder.write(formatted("{}.json", i), with_replaced(json, "whole_job", key));
    }
    const StoredResults results = read_results(folder.path()).results;
    return distinct_runs(as_trials(results)).size();
  };
  EXPECT_EQ(runs_among("whole_job"), 3);
  EXPECT_EQ(runs_among("some_other_key"), 1);  // as version 0.1.0 wrote them
  const StoredResults trials = import_log(worker_log(0, 1250) + worker_log(0, 1250.1));
  EXPECT_EQ(distinct_runs(as_trials(trials)).size(), 2);
}

TEST(LoggedWorkers, Of2017AreCountedOnlyWhereTheLogShowsIt) {
  const auto early = [](double total) {
    return with_replaced(with_replaced(worker_log(0, total), "256 global", "128 global"), "Num batches: 20\n",
                         "");
  };
  EXPECT_THAT(fact_of_each(early(2520), "replicas"), ElementsAre("8"));
  EXPECT_THAT(fact_of_each(early(2200), "replicas"), ElementsAre(""));
  EXPECT_THAT(fact_of_each("python tf_cnn_benchmarks.py --model=resnet50 --worker_hosts=a:1,b:1,c:1,d:1\n" +
                               early(2200),
                           "replicas"),
              ElementsAre("8"));
}

}  // namespace
}  // namespace cnnbench::results
