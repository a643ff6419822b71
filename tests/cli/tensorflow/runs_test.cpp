// The whole program with --engine=tensorflow.

#include <gmock/gmock.h>

#include "cli/program.h"

namespace cnnbench::cli {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

using TensorFlowRuns = Executable;

TEST_F(TensorFlowRuns, TrainLikeTheNativeEngineAndResumeItsCheckpoint) {
  const std::string training =
      "--model=lenet --optimizer=adam --init_learning_rate=1e-5 --num_warmup_batches=0 --train_dir=";
  losses_of(training + "a");
  shell("cp -r a b");
  const std::vector<double> native = losses_of(training + "a --num_batches=6");
  const std::vector<double> resumed = losses_of(training + "b --num_batches=6 --engine=tensorflow");
  ASSERT_EQ(resumed.size(), 3);
  for (size_t step = 0; step < resumed.size(); ++step) {
    EXPECT_NEAR(resumed[step] / native.at(step), 1, 1e-3);
  }
  EXPECT_EQ(result()["engine"]["name"], "tensorflow");
  EXPECT_THAT(result()["engine"]["framework_version"].get<std::string>(), StartsWith("2."));
  EXPECT_THAT(contents("output"), ContainsRegex("\nTensorFlow:  2[.][0-9]+\nModel:"));
}

TEST_F(TensorFlowRuns, WriteTheirGraphsAndTrace) {
  const Finished run = shell(
      "small --engine=tensorflow --data_name=cifar10 --graph_file=g/all.pbtxt --trace_file=trace.json "
      "--partitioned_graph_file_prefix=g/part.txt && cat g/part_*_CPU_0.txt >part");
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_THAT(run.output, HasSubstr("Writing GraphDef as text to g/all.pbtxt\n"));
  EXPECT_THAT(contents("g/all.pbtxt"), HasSubstr("op: \"BiasAdd\""));
  // The updates are in the same run as the gradients, as in the original.
  EXPECT_THAT(contents("part"), HasSubstr("op: \"BiasAddGrad\""));
  EXPECT_THAT(contents("part"), HasSubstr("op: \"ApplyGradientDescent\""));
  EXPECT_THAT(Json::parse(contents("trace.json")).dump(), HasSubstr("SparseSoftmaxCrossEntropyWithLogits"));
}

TEST_F(TensorFlowRuns, NameALibraryThatTheyCannotUse) {
  for (const std::string script :
       {"small --engine=tensorflow --libtensorflow=.",
        "CNNBENCH_LIBTENSORFLOW=none.so small --engine=tensorflow",
        "echo text >t.so; small --engine=tensorflow --libtensorflow=t.so",
        "head -c 9000 '" CNNBENCH_PROGRAM "' >cut.so; small --engine=tensorflow --libtensorflow=cut.so"}) {
    const Finished run = shell(script);
    EXPECT_EQ(run.status, 1) << script;
    EXPECT_THAT(run.errors, ContainsRegex("cannot use '.*' as libtensorflow: .*conda-forge")) << script;
  }
}

TEST_F(TensorFlowRuns, StandBesideTheNativeEngine) {
  const Finished run = shell(
      "cnnbench engines --device=cpu --data_name=cifar10 --batch_size=4 --num_batches=2 "
      "--kernel_choice=fixed --init_learning_rate=1e-9");
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_THAT(run.output,
              ContainsRegex("\nnative +1 +[0-9.]+ .* 1[.]00 .*\ntensorflow +1 +[0-9.]+ .*TensorFlow 2"));
  EXPECT_EQ(shell("cnnbench engines --engines=native,torch").status, 2);
  EXPECT_EQ(shell("cnnbench engines --train_dir=t").status, 2);
}

}  // namespace
}  // namespace cnnbench::cli
