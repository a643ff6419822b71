// What users stored with a release opens whole in every later one. released/VERSION holds such files as that
// release wrote them, but for the host's name, its kernel and the working directory. Never write them anew.
// The expected figures are those that the release itself gave.

#include <gmock/gmock.h>

#include "cli/program.h"
#include "results/stored/reader.h"

namespace cnnbench::cli {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Pair;

class FirstRelease : public Executable {
 protected:
  FirstRelease() {
    std::filesystem::copy(CNNBENCH_RELEASED_FILES "/0.1.0", folder_.path(),
                          std::filesystem::copy_options::recursive);
  }

  results::StoredResults stored(const std::string& name) const {
    results::Reading reading = results::read_results(folder_.path() / name);
    EXPECT_THAT(reading.notes, IsEmpty());
    return std::move(reading.results);
  }

  // With the stored flag file, model file and batch.
  Finished replay(const std::string& flags) const {
    return shell("cnnbench --flagfile=run.flags --load_batch=batch.safetensors --json=new.json " + flags);
  }
};

TEST_F(FirstRelease, ResultOpensWhole) {
  const results::StoredResult run = stored("result.json").at(0);
  const Json json = Json::parse(contents("result.json"));
  EXPECT_EQ(run.fault, "");
  EXPECT_EQ(run.label, "before");
  EXPECT_EQ(run.host, "node1");
  EXPECT_EQ(run.unix_seconds, 1798209910.230157);
  EXPECT_EQ(run.images_per_second, 137841.43754835226);
  EXPECT_EQ(run.gigaflops_per_second, 0.9693009888400131);
  EXPECT_EQ(run.peak_memory_bytes, 62947328);
  EXPECT_EQ(Json(run.step_seconds), json["steps"]["seconds"]);
  EXPECT_EQ(Json(run.losses), json["steps"]["loss"]);
  EXPECT_EQ(Json(run.arguments), json["config"]["arguments"]);
  EXPECT_THAT(run.configuration,
              IsSupersetOf({Pair("model", "net.txt"), Pair("batch_size", "4"), Pair("optimizer", "adam"),
                            Pair("engine", "native"), Pair("--init_learning_rate", "0.05")}));
  EXPECT_THAT(run.procedure, IsSupersetOf({Pair("num_batches", "20"), Pair("seed", "1234")}));
  EXPECT_THAT(run.hardware,
              IsSupersetOf({Pair("cpu", "AMD EPYC"), Pair("threads", "1"), Pair("memory", "24 GiB")}));
  EXPECT_THAT(run.software, IsSupersetOf({Pair("cnnbench", "0.1.0"), Pair("onednn", "3.13.4"),
                                          Pair("kernel", "Linux 6.1.0"), Pair("compiler", "GNU 15.3.0")}));
  const results::StoredExplanation& why = run.explanation;
  EXPECT_EQ(why.limit, "compute");
  EXPECT_THAT(why.findings, ElementsAre(FieldsAre(HasSubstr("55% of the time"), HasSubstr("try a larger"))));
  EXPECT_EQ(why.peak_flops_per_second, 92081011757.10211);
  EXPECT_EQ(why.peak_bytes_per_second, 19021477731.087517);
  EXPECT_EQ(why.kinds.size(), 16);
  ASSERT_EQ(why.layers.size(), 4);
  EXPECT_THAT(why.layers[0], FieldsAre("conv0", 7.9279e-05, 27648, 6184));
}

TEST_F(FirstRelease, ResultIsTheSameCaseAsItsCommandToday) {
  const std::string command = Json::parse(contents("result.json"))["command"];
  ASSERT_EQ(shell(command + " --json=new.json").status, 0);
  EXPECT_EQ(stored("new.json").at(0).configuration, stored("result.json").at(0).configuration);
}

TEST_F(FirstRelease, LogAndItsImportOpenWhole) {
  for (const char* name : {"result.log", "imported"}) {
    const results::StoredResult run = stored(name).at(0);
    EXPECT_EQ(run.fault, "") << name;
    EXPECT_EQ(run.images_per_second, 137841.44) << name;
    EXPECT_THAT(run.step_numbers, ElementsAre(1, 10, 20)) << name;
    EXPECT_THAT(run.losses, ElementsAre(1.711, 1.619, 1.460)) << name;
    EXPECT_THAT(run.configuration, IsSupersetOf({Pair("model", "net.txt"), Pair("batch_size", "4")})) << name;
    EXPECT_THAT(stored("result.json").at(0).configuration, IsSupersetOf(run.configuration)) << name;
  }
}

TEST_F(FirstRelease, BucketsAndLinksGiveAProjection) {
  EXPECT_THAT(shell("cnnbench project replicas.json --links=pairs.json --counts=1,8").output,
              AllOf(HasSubstr("58.5 Gbit/s and 12 us"), ContainsRegex("\n +1 +0.2 +0.0 +52103.35 +100%\n"),
                    ContainsRegex("\n +8 +0.4 +0.2 +166620.68 +40%\n")));
}

TEST_F(FirstRelease, SuiteFolderOpensWhole) {
  const results::StoredResults trials = stored("suite_folder");
  ASSERT_EQ(trials.size(), 2);
  EXPECT_EQ(trials[0].trial.case_name, "broken");
  EXPECT_THAT(trials[0].fault, HasSubstr("cannot list 'missing'"));
  const results::StoredTrial& trial = trials[1].trial;
  EXPECT_EQ(trial.suite, "nightly");
  EXPECT_EQ(trial.case_name, "training/batch_size=2");
  EXPECT_EQ(trial.number, 1);
  EXPECT_EQ(trial.status, "missed_threshold");
  EXPECT_GT(trial.wall_seconds, 0);
  EXPECT_EQ(trials[1].failure(), "images_per_sec is 34505.4, and must be at least 1e+09");
  EXPECT_THAT(trial.thresholds.at(1),
              FieldsAre("peak_memory_bytes", 63627264, testing::IsNan(), 0x1p32, true));
}

TEST_F(FirstRelease, SuiteFileMeansTheSame) {
  const std::string shared =
      " +--device=cpu --kernel_choice=fixed --model=net.txt --num_intra_threads=1 --num_warmup_batches=0 "
      "--num_batches=3 ";
  EXPECT_THAT(shell("cnnbench suite suite.toml --list_cases").output,
              ContainsRegex("flags\ntraining/batch_size=2 +1 +120 "
                            "+images_per_sec>=1000000000,peak_memory_bytes<=4294967296" +
                            shared + "--batch_size=2\nbroken +1 +120 +-" + shared + "--data_dir=missing\n$"));
}

// Another build measured its trials, so they are set aside.
TEST_F(FirstRelease, SuiteResumesInItsFolderAndLosesNothing) {
  const std::string suite = "cnnbench suite suite.toml --output_dir=suite_folder";
  const std::string trial = "/cases/training-batch_size-2-7ed60f38d8/trial-1/result.json";
  const std::string before = contents("suite_folder" + trial);
  EXPECT_THAT(shell(suite).errors, HasSubstr("holds a finished run"));
  EXPECT_THAT(shell(suite + " --resume").output, HasSubstr("0 of 2 cases passed"));
  EXPECT_NE(contents("suite_folder" + trial), before);
  EXPECT_EQ(shell("cat suite_folder/.earlier/*" + trial).output, before);
}

// Both hold step 4 of Adam, so the later losses need its slots and its powers too.
TEST_F(FirstRelease, TrainingGoesOnFromItsCheckpointAndItsWeights) {
  for (const char* start :
       {"--train_dir=train_dir --num_batches=7", "--load_weights=weights.safetensors --num_batches=3"}) {
    const Finished run = replay(start);
    ASSERT_EQ(run.status, 0) << run.errors;
    EXPECT_THAT(
        stored("new.json").at(0).losses,
        ElementsAre(DoubleNear(0.972192, 1e-4), DoubleNear(0.868480, 1e-4), DoubleNear(0.790142, 1e-4)))
        << start;
  }
}

// Only inference reads the moving statistics.
TEST_F(FirstRelease, CheckpointAndWeightsGiveTheStoredLogits) {
  const auto logits_in = [&](const char* name) {
    const HostTensor logits = formats::SafetensorsReader(folder_.path() / name).read("logits", {{4, 5}});
    return std::vector(logits.values<float>().begin(), logits.values<float>().end());
  };
  for (const std::string start : {"--train_dir=train_dir", "--load_weights=weights.safetensors"}) {
    ASSERT_EQ(replay(start + " --forward_only --num_batches=1 --save_batch=new").status, 0) << start;
    EXPECT_THAT(logits_in("new"),
                testing::Pointwise(testing::FloatNear(1e-4F), logits_in("batch.safetensors")))
        << start;
  }
}

}  // namespace
}  // namespace cnnbench::cli
