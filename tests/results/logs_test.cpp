#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <set>

#include "base/format.h"
#include "formats/damage.h"
#include "results/analysis/comparison.h"
#include "results/analysis/estimate.h"
#include "results/stored/perfzero_files.h"
#include "results/stored/result_file.h"
#include "results/stored_logs.h"

namespace cnnbench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

const std::string kHeaderOnly = kOriginalLog.substr(0, kOriginalLog.find("Running"));
const std::string kStepsOnly = kOriginalLog.substr(kOriginalLog.find("Step\t"));

std::string with_total(const std::string& log, double total) {
  return with_replaced(log, "629.52", formatted("{:.2f}", total));
}

// Of a job with two workers of two GPUs each.
std::string worker_log(int task, double total, bool synchronous = true) {
  std::string log = with_replaced(with_total(kOriginalLog, total), "128 global", "256 global");
  log = with_replaced(log, "'/gpu:", formatted("'/job:worker/replica:0/task:{}/gpu:", task));
  return with_replaced(log, "AllReduce:   None", synchronous ? "Sync:        True" : "Sync:        False");
}

std::vector<std::string> fact_of_each(const std::string& log, const std::string& name) {
  std::vector<std::string> values;
  for (const StoredResult& run : import_log(log)) {
    values.push_back(run.fact(name));
  }
  return values;
}

std::vector<double> speeds_in_files(const std::vector<std::pair<std::string, std::string>>& files) {
  const TemporaryFolder folder;
  std::vector<std::filesystem::path> paths;
  paths.reserve(files.size());
  for (const auto& [name, contents] : files) {
    paths.push_back(folder.write(name, contents));
  }
  std::vector<double> speeds = speeds_of(read_results(folder.path()).results);
  EXPECT_THAT(speeds_of(read_results(paths).results), testing::UnorderedElementsAreArray(speeds));
  return speeds;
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
        written_by(kOriginalLog, {"[1,0]<stdout>:"}), written_by(kOriginalLog, {"[0] "}),
        written_by(kOriginalLog, {" 0: "}), written_by(kOriginalLog, {"job_1  | "}),
        written_by(kOriginalLog, {"2019-01-02T03:04:05.6Z "}),
        written_by(kOriginalLog, {"INFO:tensorflow:"})}) {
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
  for (const std::string& job : {written_by(kHorovodLog, {"[1,0]<stdout>:", "[1,1]<stdout>:"}),
                                 written_by(kHorovodLog, {"", ""}), kHorovodLog + kHorovodLog}) {
    EXPECT_THAT(speeds_in(job), ElementsAre(629.52)) << job;
    EXPECT_THAT(speeds_in(job + with_replaced(job, "629.52", "629.00")), ElementsAre(629.52, 629)) << job;
  }
  const StoredResults hosts = import_log(written_by(kOriginalLog, {"node1: ", "node2: "}));
  ASSERT_EQ(hosts.size(), 2);
  EXPECT_EQ(hosts[1].host, "node2");
}

TEST(Logs, CutOffOrDivergedGiveNoSpeed) {
  const size_t total_end = kOriginalLog.find("629.52") + 6;
  for (size_t length = 0; length <= kOriginalLog.size(); ++length) {
    for (const StoredResult& run : import_log(kOriginalLog.substr(0, length))) {
      EXPECT_EQ(run.usable(), length >= total_end) << length;
    }
  }
  EXPECT_THAT(speeds_in(with_replaced(kOriginalLog, "7.690", "nan")), ElementsAre(0));
  EXPECT_THAT(speeds_in(with_replaced(kOriginalLog, ")\t7.", ")\t0.000\t1.000\t1.")), ElementsAre(0));
  const std::string ours = sample_file("version_0.1.0.log");
  const std::string stopped = with_replaced(ours, "Num batches: 10", "Num batches: 100");
  EXPECT_THAT(speeds_in(stopped), ElementsAre(testing::Gt(0)));
  EXPECT_TRUE(
      import_log(ours + "warning: the run was disturbed, so the machine is faster\n").at(0).disturbed());
  EXPECT_THAT(speeds_in(with_replaced(stopped, "Engine:", "")), ElementsAre(0));
  EXPECT_THAT(speeds_in(ours + "error: after 9 timed steps, the fixed step of replica 0 gave\n"),
              ElementsAre(0));
}

TEST(Logs, ShowEveryProcessThatDied) {
  EXPECT_THAT(speeds_in(kHeaderOnly + kOriginalLog), ElementsAre(0, 629.52));
  EXPECT_THAT(speeds_in(kOriginalLog + kHeaderOnly), ElementsAre(629.52, 0));
  const std::string job = written_by(kHorovodLog, {"", ""});
  EXPECT_THAT(speeds_in(job.substr(0, job.find("Running")) + job), ElementsAre(0, 629.52));
}

TEST(Logs, GiveNoTotalToTheWrongNetwork) {
  const std::string other = with_replaced(kHeaderOnly, "resnet50", "vgg16");
  const std::string both = kHeaderOnly + other + kStepsOnly + with_total(kStepsOnly, 300);
  EXPECT_THAT(speeds_in(both), ElementsAre(0, 0));
  EXPECT_THAT(import_log(both).at(0).fault, HasSubstr("mixed"));
  EXPECT_THAT(speeds_in(kHeaderOnly + other + written_by(kStepsOnly, {"", ""})), ElementsAre(0, 0));
  EXPECT_THAT(speeds_in(kOriginalLog + "total images/sec: 629.52\n+ echo 'total images/sec: 629.52'\n"),
              ElementsAre(629.52));
  EXPECT_THAT(
      fact_of_each("Model:               85\nModel: \t Tesla V100\nStarting worker pool\n" + kOriginalLog,
                   "model"),
      ElementsAre("resnet50"));
}

TEST(Logs, TakeEachRunsOwnTimeAndDevice) {
  const auto time_of = [](const std::string& prefix) {
    return import_log(written_by(kOriginalLog, {prefix})).at(0).unix_seconds;
  };
  EXPECT_EQ(time_of("[1600000000] "), 1600000000);
  EXPECT_EQ(time_of("1600000000123 "), 1600000000);
  EXPECT_EQ(time_of("2020-09-13T14:26:40.5+02:00 "), 1600000000);
  const auto at = [](const std::string& time) {
    return with_replaced(kOriginalLog, "Running warm up", time + ": I x");
  };
  EXPECT_EQ(import_log(at("2018-01-01 01:00:00") + at("2020-09-13 12:26:40")).at(1).unix_seconds, 1600000000);

  const std::string old = with_replaced(kOriginalLog, "'/gpu:", "'horovod:");
  const std::string opens = "Creating TensorFlow device (device: 0, name: Tesla K80, pci bus id: 0)\n";
  EXPECT_THAT(fact_of_each(old, "device"), ElementsAre(""));
  EXPECT_THAT(fact_of_each(opens + old, "device"), ElementsAre("gpu"));
  EXPECT_THAT(fact_of_each("python tf_cnn_benchmarks.py --device cpu\n" + opens + old, "device"),
              ElementsAre("cpu"));
  EXPECT_THAT(fact_of_each(opens + with_replaced(kOriginalLog, "/gpu:", "/cpu:"), "gpu"), ElementsAre(""));
}

TEST(EchoedCommands, GiveThePrecisionHoweverTheyWereWritten) {
  const std::vector<std::pair<std::string, std::string>> commands = {
      {"$ python tf_cnn_benchmarks.py --batch_size=64 \\\n> --model=resnet50 \\ \n> --use_fp16", "fp16"},
      {"$ mpirun -np 1 \\\n> -x A=1 \\\n> python /a/tf_cnn_benchmarks.py \\\n>  --model \\\n> resnet50 \\\n> "
       "--use_fp16=1",
       "fp16"},
      {"python3 tf_cnn_benchmarks.py --model resnet50\n   --use_fp16", "fp16"},
      {"+ python tf_cnn_benchmarks.py '--piecewise_learning_rate_schedule=1;2;3' --use_fp16 --model=resnet50",
       "fp16"},
      {"docker run --rm -w /tf_cnn_benchmarks tf bash -c 'python tf_cnn_benchmarks.py --model=resnet50 "
       "--use_fp16'",
       "fp16"},
      {"python \"/a b/tf_cnn_benchmarks.py\" --model=resnet50 > x.log \xE2\x80\x93use_fp16 2>&1 | tee y --z",
       "fp16"},
      {"python tf_cnn_benchmarks.py --model=resnet50 --use_fp16 --nouse_fp16", "fp32"},
      {"python tf_cnn_benchmarks.py --model=resnet50 --use_fp16=0  # --use_fp16", "fp32"},
      {"python tf_cnn_benchmarks.py --model=resnet50 $X\n+ python tf_cnn_benchmarks.py --model=resnet50",
       "fp32"},
      {"python tf_cnn_benchmarks.py --model=resnet50 --fp16\nUnknown flag\npython tf_cnn_benchmarks.py "
       "--model=resnet50 --use_fp16",
       "fp16"},
      // None of these shows the precision of this run.
      {"python tf_cnn_benchmarks.py --model=resnet50 $FLAGS", ""},
      {"python tf_cnn_benchmarks.py --model=resnet50 --use_fp16=$HALF", ""},
      {"python tf_cnn_benchmarks.py --model=resnet50 --flagfile=f", ""},
      {"python tf_cnn_benchmarks.py --model=resnet50 \\", ""},
      {"python tf_cnn_benchmarks.py --model=vgg16 --use_fp16", ""},
      {"python tf_cnn_benchmarks.py --model=resnet50\npython tf_cnn_benchmarks.py --model=resnet50 "
       "--use_fp16",
       ""},
      {"./wrapper.sh --model=resnet50", ""},
      {"vim tf_cnn_benchmarks.py", ""}};
  for (const auto& [command, precision] : commands) {
    for (const char* prefix : {"", "> ", "2020-01-02T03:04:05Z job-1 | "}) {
      const std::string log = written_by(command + "\n" + kOriginalLog, {prefix});
      EXPECT_THAT(fact_of_each(log, "precision"), ElementsAre(precision)) << prefix << command;
    }
  }
  EXPECT_THAT(import_log(commands[1].first + "\n" + kOriginalLog).at(0).arguments,
              ElementsAre("--model=resnet50", "--use_fp16"));
}

TEST(EchoedCommands, AreForOneRunOfEachProcess) {
  const std::string command = "python tf_cnn_benchmarks.py --model=resnet50 --use_fp16";
  EXPECT_THAT(fact_of_each(command + "\n" + kOriginalLog + kOriginalLog, "precision"),
              ElementsAre("fp16", ""));
  EXPECT_THAT(
      fact_of_each("$ for i in 1 2; do " + command + "; done\n" + kOriginalLog + kOriginalLog, "precision"),
      ElementsAre("fp16", "fp16"));
  EXPECT_THAT(fact_of_each(command + "\n" + written_by(kOriginalLog, {"a: ", "b: "}), "precision"),
              ElementsAre("fp16", "fp16"));
  const std::string own =
      "a | + python tf_cnn_benchmarks.py --model=resnet50 \\\nb | + python tf_cnn_benchmarks.py \\\na | "
      "--use_fp16\nb | --model=resnet50\n";
  EXPECT_THAT(fact_of_each(own + written_by(kOriginalLog, {"a | ", "b | "}), "precision"),
              ElementsAre("fp16", "fp32"));
}

TEST(EchoedCommands, StandInForAMissingHeader) {
  const auto pasted = [](const std::string& flags) {
    return "python tf_cnn_benchmarks.py " + flags + "\n" + kStepsOnly;
  };
  const std::string flags = "--model resnet50 --batch_size 64 --num_gpus 2 --variable_update replicated";
  EXPECT_EQ(import_log(pasted(flags)).at(0).configuration,
            import_log("python tf_cnn_benchmarks.py " + flags + "\n" + kOriginalLog).at(0).configuration);
  const std::string thread = pasted("--model=alexnet") +
                             pasted("--model=vgg16 --batch_size=$B --forward_only") +
                             "./run.sh --model=inception3\n" + kStepsOnly + kStepsOnly;
  EXPECT_THAT(fact_of_each(thread, "model"), ElementsAre("alexnet", "vgg16", "inception3", ""));
  EXPECT_THAT(fact_of_each(thread, "batch_size"), ElementsAre("512", "", "", ""));
  EXPECT_THAT(fact_of_each(thread, "mode"), ElementsAre("training", "forward_only", "", ""));
  const std::string ranks = written_by(with_total(kStepsOnly, 1890), {"", "", ""});
  EXPECT_THAT(
      fact_of_each(
          "mpirun -np 3 python tf_cnn_benchmarks.py --model vgg16 --variable_update horovod\n" + ranks,
          "global_batch_size"),
      ElementsAre("192"));
  EXPECT_THAT(fact_of_each(ranks, "workers"), ElementsAre("3"));
}

TEST(EchoedCommands, LeaveTheirSecretsBehind) {
  const std::string log = "./run.sh --model=vgg16 --api_token=hunter2hunter2\n" + kStepsOnly;
  EXPECT_THAT(format_imported_result(import_log(log).at(0)),
              testing::AllOf(HasSubstr("vgg16"), testing::Not(HasSubstr("hunter2"))));
}

TEST(Logs, ThatNameNoModelArePooledOnlyAtOneSpeed) {
  const StoredResults runs =
      import_log(kStepsOnly + with_total(kStepsOnly, 640) + with_total(kStepsOnly, 500));
  EXPECT_THAT(group_into_cases(as_trials(runs)),
              testing::UnorderedElementsAre(testing::Field(&CaseRuns::trials, testing::SizeIs(2)),
                                            testing::Field(&CaseRuns::trials, testing::SizeIs(1))));
}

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

TEST(WrappedLogs, AreRefusedByNameAlsoInAFolder) {
  const auto wrapped = [](const std::string& before, const std::string& after) {
    std::string text;
    for (const std::string& line : split(with_replaced(kOriginalLog, "\t", "\\t"), '\n')) {
      text += before + line + after;
    }
    return text;
  };
  for (const auto& [name, text] :
       {std::pair("c-json.log", wrapped(R"({"log":")", "\\n\",\"stream\":\"stdout\"}\n")),
        {"events.json", wrapped(R"({"timestamp": 1600000000000, "message": ")", "\"},")},
        {"n.ipynb", wrapped("   \"", "\\n\",\n")},
        {"bytes.txt", wrapped("b'", "\\n'\n")},
        {"table.md", with_replaced(kOriginalLog, "\n", " |\n| ")},
        {"run.log.gz", std::string("\x1F\x8B\x08")}}) {
    const TemporaryFolder folder;
    const std::filesystem::path file = folder.write(name, text);
    EXPECT_THAT([&] { read_results(file); }, fails_saying(name, "cannot read"));
    folder.write("z.log", kOriginalLog);
    const Reading reading = read_results(folder.path());
    EXPECT_THAT(speeds_of(reading.results), ElementsAre(0, 629.52)) << name;
    EXPECT_THAT(reading.notes, ElementsAre(HasSubstr(name)));
  }
}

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
              fails_saying("reports no examples_per_sec"));
  EXPECT_THAT(speeds_in(kPerfZeroStart, "perfzero.log"), ElementsAre(0));
  EXPECT_THAT(speeds_in_files({{"1/perfzero_summary.json", kPerfZeroSummary},
                               {"2/perfzero_summary.json", with_replaced(kPerfZeroSummary, "5231", "5239")}}),
              ElementsAre(629.5231, 629.5239));
  Random random(4);
  for (int round = 0; round < 300; ++round) {
    is_refused([&] {
      for (const RunRecord& record : read_benchmark_log(mutate(kBenchmarkRun, random), kMetrics).records) {
        EXPECT_GE(record.result.replicas, 0);
      }
    });
    is_refused([&] { EXPECT_LE(read_perfzero_log(mutate(kPerfZeroEnd, random)).records.size(), 1); });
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
  EXPECT_THAT([] { speeds_in(kMetrics, "metric.log"); }, fails_saying("benchmark_run.log"));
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
}  // namespace cnnbench
