// The real program's checkpoints, signals, evaluations and logs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "base/text.h"
#include "cli/program.h"
#include "input/sample_data.h"
#include "support/events.h"

namespace cnnbench::cli {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;

const std::string kTiny =
    "--device=cpu --num_intra_threads=1 --data_name=cifar10 --batch_size=4 --num_warmup_batches=1 "
    "--kernel_choice=fixed --init_learning_rate=1e-9 --json=result.json --eval_dir=scores ";
const std::string kEndless = "--train_dir=t --num_batches=1000000000000 ";

class LongRun : public Executable {
 protected:
  Finished tiny(const std::string& flags) const { return shell("cnnbench " + kTiny + flags); }

  // Runs `then` once a run in the background, whose number is in $run, has printed `line`.
  Finished once_it_prints(const std::string& flags, const std::string& line, const std::string& then) const {
    return shell(
        "wait_for() { until grep -qs \"$1\" output; do kill -0 $run || exit 99; sleep 0.01; done; }; "
        "'" CNNBENCH_PROGRAM "' " +
        kTiny + flags + " & run=$!; wait_for '" + line + "'; " + then + "; wait $run");
  }

  std::set<std::string> files_in(const std::string& name) const {
    std::set<std::string> names;
    for (const fs::directory_entry& file : fs::directory_iterator(folder_.path() / name)) {
      names.insert(file.path().filename());
    }
    return names;
  }
};

TEST_F(LongRun, SavesByStepsAndResumesExactly) {
  losses_of("--data_name=cifar10 --save_batch=batch");
  const std::string replay =
      "--data_name=cifar10 --load_batch=batch --optimizer=momentum --num_warmup_batches=0 "
      "--init_learning_rate=1e-3 ";
  const std::vector<double> whole = losses_of(replay + "--num_batches=7");
  losses_of(replay + "--num_batches=5 --train_dir=t --save_model_steps=2 --max_ckpts_to_keep=2");
  EXPECT_THAT(files_in("t"),
              ElementsAre(".saved_checkpoints", "checkpoint", "model.ckpt-4.data-00000-of-00001",
                          "model.ckpt-4.index", "model.ckpt-5.data-00000-of-00001", "model.ckpt-5.index"));
  EXPECT_THAT(losses_of(replay + "--num_batches=7 --train_dir=t --variable_update=replicated"),
              ElementsAre(whole.at(5), whole.at(6)));
  EXPECT_EQ(result()["initial_global_step"], 5);
  EXPECT_EQ(result()["checkpoints"]["saved"], "t/model.ckpt-7");
}

TEST_F(LongRun, NeverPassesOverACheckpointInSilence) {
  EXPECT_THAT(tiny("--train_dir=t --num_batches=9 --save_model_steps=4").errors,
              Not(HasSubstr("no file named")));
  const Finished deleted = tiny("--train_dir=t/model.ckpt-3 --forward_only");
  EXPECT_EQ(deleted.status, 1);
  EXPECT_THAT(deleted.errors, HasSubstr("names one checkpoint"));
  EXPECT_THAT(files_in("t"), Not(Contains("model.ckpt-3")));

  fs::remove(folder_.path() / "t/checkpoint");
  EXPECT_THAT(tiny("--train_dir=t --num_batches=1").errors,
              HasSubstr("model_checkpoint_path: \"model.ckpt-10\""));
  EXPECT_THAT(tiny("--train_dir=t --num_batches=3").errors, Not(HasSubstr("no file named")));
}

TEST_F(LongRun, LeavesAFinishedTrainingAlone) {
  tiny("--train_dir=t --num_batches=2 --save_model_secs=1000");
  const std::set<std::string> files = files_in("t");
  EXPECT_THAT(files, IsSupersetOf({"model.ckpt-0.index", "model.ckpt-3.index"}));
  const Finished again = tiny("--train_dir=t --num_batches=2");
  EXPECT_EQ(again.status, 0);
  EXPECT_THAT(again.errors, HasSubstr("nothing is left to do"));
  EXPECT_THAT(again.output, Not(HasSubstr("images/sec")));
  EXPECT_GT(result()["images_per_sec"], 0);  // still the first run's
  EXPECT_EQ(tiny("--train_dir=t --num_batches=2 --forward_only").status, 0);
  EXPECT_EQ(result()["steps"]["seconds"].size(), 2);
  EXPECT_EQ(files_in("t"), files);
}

TEST_F(LongRun, TheResultMayLieInANewTrainingFolder) {
  EXPECT_EQ(tiny("--train_dir=t --num_batches=1 --json=t/result.json").status, 0);
  EXPECT_THAT(files_in("t"), Contains("result.json"));
}

TEST_F(LongRun, AFullDiskCostsNeitherTheLastCheckpointNorTheMeasurement) {
  tiny("--train_dir=t --num_batches=1");
  const std::set<std::string> files = files_in("t");
  const Finished full =
      shell("ulimit -f 100; cnnbench " + kTiny + "--train_dir=t --num_batches=5 --max_ckpts_to_keep=1");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.errors, HasSubstr("cannot write 't/model.ckpt-6.data"));
  EXPECT_THAT(full.output, HasSubstr("total images/sec"));
  EXPECT_EQ(files_in("t"), files);
}

TEST_F(LongRun, AKillLeavesACheckpointThatLoads) {
  for (int kills = 0; kills < 3; ++kills) {
    once_it_prints(kEndless + "--save_model_steps=1 --max_ckpts_to_keep=1 --display_every=2", "^2.images",
                   "kill -KILL $run");
    const Finished run = tiny("--train_dir=t --eval --num_batches=1");
    EXPECT_EQ(run.status, 0) << run.errors;
  }
}

TEST_F(LongRun, ASignalSavesAndReportsAPartialResult) {
  for (const std::string signal : {"INT", "TERM"}) {
    const Finished run = once_it_prints(kEndless, "images/sec", "kill -" + signal + " $run $run");
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.errors, ContainsRegex("SIG" + signal + " interrupted .* partial"));
    EXPECT_THAT(run.output, EndsWith(kRule + "\n"));
    const Json json = result();
    EXPECT_EQ(json["partial"], true);
    EXPECT_GT(json["images_per_sec"], 0);
    const int64_t last = json["initial_global_step"].get<int64_t>() + 1 + std::ssize(json["steps"]["loss"]);
    EXPECT_THAT(files_in("t"), Contains("model.ckpt-" + std::to_string(last) + ".index"));
  }
}

TEST_F(LongRun, ASignalInTheWarmUpGivesNoFigure) {
  const Finished run = once_it_prints("--num_warmup_batches=1000000000000", "Running warm up", "kill $run");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, EndsWith("Running warm up\n"));
  EXPECT_EQ(result()["partial"], true);
  EXPECT_TRUE(result()["images_per_sec"].is_null());
}

TEST_F(LongRun, SavesWhenItsConsoleCloses) {
  shell("cnnbench " + kTiny + kEndless + "| grep -q images/sec");
  EXPECT_THAT(files_in("t"), Contains("checkpoint"));
}

TEST_F(LongRun, EvaluatesEachExampleOnce) {
  folder_.write("data/validation-00000-of-00001", input::imagenet_shard(/*examples=*/7));
  const std::string lenet = "--data_name=imagenet --model=lenet --train_dir=t ";
  tiny(lenet + "--num_batches=1");
  const Finished run = tiny(lenet + "--eval --data_dir=data --eval_batch_size=3 --display_every=2");
  EXPECT_THAT(
      run.output,
      ContainsRegex(
          "Batch size:  3 global.*==========\nGenerating evaluation model\n"
          "Successfully loaded model from t/model.ckpt-2\\.\n2\t[0-9.]+ examples/sec\n"
          "Accuracy @ 1 = [01]\\.[0-9]{4} Accuracy @ 5 = [01]\\.[0-9]{4} \\[7 examples\\]\n-{64}\ntotal"));
  const Json json = result();
  EXPECT_DOUBLE_EQ(json["images_per_sec"], 7 / json["timed_seconds"].get<double>());
  EXPECT_THAT(scalars_of(read_events(folder_.path() / "scores"), "eval/Accuracy@5"),
              ElementsAre(Pair(2, json["accuracy"]["top_5"].get<float>())));
}

TEST_F(LongRun, AMissingCheckpointFailsUnlessPolling) {
  const Finished once = tiny("--eval --train_dir=t");
  EXPECT_EQ(once.status, 1);
  EXPECT_THAT(once.output, EndsWith("Checkpoint not found in t\n"));

  const Finished polling =
      once_it_prints("--eval --train_dir=t --eval_interval_secs=1 --num_batches=1", "not found",
                     "cnnbench " + kTiny + "--train_dir=t --num_batches=1 >log; wait_for ^total; kill $run");
  EXPECT_EQ(polling.status, 0) << polling.errors;
  EXPECT_THAT(polling.output, HasSubstr("loaded model from t/model.ckpt-2."));
}

TEST_F(LongRun, EvaluationSeesTheTrainedWeightsAndLeavesThemAlone) {
  const std::string resnet =
      "--model=resnet20 --init_learning_rate=0.1 --num_batches=4 --num_eval_batches=8 --eval_batch_size=8 ";
  tiny(resnet);
  const Json undisturbed = result()["steps"]["loss"];
  const Finished run = tiny(resnet + "--train_dir=t --eval_during_training_every_n_steps=2");
  EXPECT_THAT(
      run.output,
      ContainsRegex(
          "Generating training model\nGenerating evaluation model\n.*"
          "\nRunning evaluation at global_step 3\nAccuracy[^\n]*\nResuming training\nDone with training\n"
          "Running final evaluation at global_step 5\nAccuracy[^\n]*\\[64 examples\\]\n$"));
  const Json during = result();
  EXPECT_EQ(during["steps"]["loss"], undisturbed);
  EXPECT_EQ(during["evaluations"].size(), 2);
  tiny(resnet + "--train_dir=t --eval");
  EXPECT_EQ(result()["accuracy"], during["accuracy"]);
}

TEST_F(LongRun, StopsAtTheTargetAccuracy) {
  folder_.write("net.txt", "dense classes\n");  // the trivial model is dead here, and so reaches no target
  const std::string flags =
      "--model=net.txt --num_batches=50 --num_eval_batches=30 --eval_during_training_at_specified_steps=4 ";
  const Finished reached = tiny(flags + "--stop_at_top_1_accuracy=0.001");
  EXPECT_THAT(reached.output,
              EndsWith("Stopping, as eval accuracy at least 0.001 was reached\nDone with training\n"));
  EXPECT_EQ(result()["partial"], false);
  EXPECT_EQ(result()["time_to_accuracy"]["global_step"], 5);
  EXPECT_GT(result()["time_to_accuracy"]["seconds"], result()["timed_seconds"]);

  EXPECT_THAT(tiny(flags + "--stop_at_top_1_accuracy=1").errors, HasSubstr("not reached"));
  EXPECT_EQ(result()["time_to_accuracy"]["reached"], false);
}

TEST_F(LongRun, TheMemoryCheckCountsTheEvaluation) {
  const Finished run = tiny("--eval_during_training_every_n_steps=1 --eval_batch_size=2000000000");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, HasSubstr("largest that fits is --eval_batch_size="));
}

TEST_F(LongRun, SummariesGrowWithTheVerbosity) {
  const auto events_at = [&](const std::string& level) {
    tiny("--num_batches=4 --save_summaries_steps=2 --summary_verbosity=" + level + " --train_dir=" + level);
    return read_events(folder_.path() / level);
  };
  EXPECT_THAT(events_at("0"), testing::IsEmpty());
  const Events scalars = events_at("1");
  EXPECT_THAT(scalars, ElementsAre(Key("learning_rate"), Key("total_loss")));
  EXPECT_THAT(scalars_of(scalars, "total_loss"),
              ElementsAre(Key(1), Key(3), Pair(5, result()["steps"]["loss"][3].get<float>())));
  EXPECT_THAT(events_at("2"), ElementsAre(Key("learning_rate"), Key("log_gradients_summary/log_gradients"),
                                          Key("total_loss")));
  EXPECT_THAT(events_at("3"),
              AllOf(Contains(Key("v/cg/affine1/biases")), Contains(Key("v/cg/affine1/weights/gradients")),
                    Contains(Key("input/image/2"))));
}

TEST_F(LongRun, TracesOneStepEvenWithoutAWarmUp) {
  EXPECT_THAT(tiny("--num_batches=2 --num_warmup_batches=3 --trace_file=new/trace").output,
              HasSubstr("Running warm up\nDumping trace to new/trace\nDone warm up"));
  const Json events = Json::parse(contents("new/trace"))["traceEvents"];
  std::multiset<std::string> phases;
  for (const Json& event : events) {
    phases.insert(event.value("cat", "") == "apply" ? event["name"].get<std::string>()
                                                    : event.value("cat", ""));
  }
  EXPECT_THAT(phases, IsSupersetOf({"step", "forward", "backward"}));
  EXPECT_EQ(phases.count("update"), 6);
  tiny("--num_batches=2 --num_warmup_batches=0 --trace_file=stats --nouse_chrome_trace_format");
  EXPECT_THAT(contents("stats"), HasSubstr("node_name: \"apply/update"));
}

TEST_F(LongRun, TheBenchmarkLogKeepsSecretsOut) {
  shell("export TF_VAR_db=hunter2 TF_USE_API_TOKEN=hunter2 OTHER=hunter2 TF_CPP_MIN_LOG_LEVEL=2; cnnbench " +
        kTiny +
        "--benchmark_log_dir=logs --benchmark_test_id='a\"b' --num_batches=2 "
        "--eval_during_training_every_n_steps=5");
  const std::string description = contents("logs/benchmark_run.log");
  EXPECT_THAT(description, AllOf(HasSubstr("TF_CPP_MIN_LOG_LEVEL"), Not(HasSubstr("hunter2"))));
  EXPECT_EQ(Json::parse(description)["test_id"], "a\"b");
  std::vector<std::string> names;
  for (const std::string& line : split(trim(contents("logs/metric.log")), '\n')) {
    names.push_back(Json::parse(line)["name"]);
  }
  EXPECT_THAT(names, ElementsAre("current_examples_per_sec", "eval_top_1_accuracy", "eval_top_5_accuracy",
                                 "eval_average_examples_per_sec", "average_examples_per_sec"));
}

TEST_F(LongRun, PrintsMlPerfsLines) {
  const Finished run = tiny(
      "--data_name=imagenet --model=resnet50_v1.5 --batch_size=1 --num_batches=1 --num_warmup_batches=0 "
      "--ml_perf_compliance_logging");
  std::multiset<std::string> tags;
  for (const std::string& line : split(run.output, '\n')) {
    if (line.starts_with(":::MLPv0.5.0 resnet ")) {
      const std::string rest = line.substr(line.find(") ") + 2);
      const size_t colon = rest.find(':');
      EXPECT_TRUE(colon == std::string::npos || Json::accept(rest.substr(colon + 1))) << line;
      tags.insert(rest.substr(0, colon));
    }
  }
  EXPECT_THAT(tags, IsSupersetOf({"run_start", "opt_learning_rate", "train_epoch", "run_stop", "run_final"}));
  EXPECT_EQ(tags.count("model_hp_batch_norm"), 53);
  EXPECT_EQ(tags.count("model_hp_end_block"), 16);
  EXPECT_EQ(tags.count("model_hp_projection_shortcut"), 4);
  EXPECT_THAT(run.output, EndsWith(kRule + "\n"));
}

}  // namespace
}  // namespace cnnbench::cli
