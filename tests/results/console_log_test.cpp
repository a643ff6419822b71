// The runs in the console output of one process, and the commands that a log echoes.

#include <gmock/gmock.h>

#include "formats/damage.h"
#include "results/analysis/cases.h"
#include "results/stored/result_file.h"
#include "results/stored_logs.h"

namespace cnnbench::results {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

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

TEST(Logs, ThatNameNoModelArePooledOnlyAtOneSpeed) {
  const StoredResults runs =
      import_log(kStepsOnly + with_total(kStepsOnly, 640) + with_total(kStepsOnly, 500));
  EXPECT_THAT(group_into_cases(as_trials(runs)),
              testing::UnorderedElementsAre(testing::Field(&CaseRuns::trials, testing::SizeIs(2)),
                                            testing::Field(&CaseRuns::trials, testing::SizeIs(1))));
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
    EXPECT_THAT([&] { read_results(file); }, formats::fails_saying(name, "cannot read"));
    folder.write("z.log", kOriginalLog);
    const Reading reading = read_results(folder.path());
    EXPECT_THAT(speeds_of(reading.results), ElementsAre(0, 629.52)) << name;
    EXPECT_THAT(reading.notes, ElementsAre(HasSubstr(name)));
  }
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

}  // namespace
}  // namespace cnnbench::results
