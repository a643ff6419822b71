// Runs the real program, as a user's shell would.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/sanitizers.h"
#include "base/text.h"
#include "cli/program.h"
#include "formats/safetensors.h"
#include "input/sample_data.h"
#include "report/version.h"

namespace cnnbench::cli {
namespace {

using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;
using testing::StartsWith;

TEST_F(Executable, PrintsTheOriginalsLines) {
  const Finished run = shell("small --num_batches=5 --display_every=2");
  EXPECT_EQ(run.status, 0);
  const auto step_line = [](const std::string& number) {
    return MatchesRegex(number + "\timages/sec: [0-9]+\\.[0-9] \\+/- [0-9]+\\.[0-9] " +
                        "\\(jitter = [0-9]+\\.[0-9]\\)\t[0-9]+\\.[0-9]{3}");
  };
  EXPECT_THAT(
      split(run.output, '\n'),
      ElementsAre("cnnbench:    " + std::string(report::version()), "Model:       trivial",
                  "Dataset:     imagenet (synthetic)", "Mode:        training", "SingleSess:  False",
                  "Batch size:  4 global", "             4 per device", "Num batches: 5", "Num epochs:  0.00",
                  "Devices:     ['/cpu:0']", "NUMA bind:   False", "Data format: NCHW", "Optimizer:   sgd",
                  "Variables:   parameter_server", "==========", "Generating training model",
                  "Initializing graph", "Running warm up", "Done warm up", "Step\tImg/sec\ttotal_loss",
                  step_line("1"), step_line("2"), step_line("4"), kRule,
                  MatchesRegex("total images/sec: [0-9]+\\.[0-9]{2}"), kRule, ""));
  EXPECT_THAT(run.errors, HasSubstr("Self-check:  passed"));
}

TEST_F(Executable, EndsBothStreamsWithTheTotal) {
  // On a busy machine the verdict says so, in indented lines.
  EXPECT_THAT(shell("small 2>&1").output,
              ContainsRegex("Input wait: [^\n]*\nVerdict: [^\n]*\n( {13}[^\n]+\n)*"
                            "-{64}\ntotal images/sec: [0-9.]+\n-{64}\n$"));
}

TEST_F(Executable, WritesTheResult) {
  const Finished run = shell("small --optimizer=momentum --save_batch=\"$(printf 'caf\\351')\"");
  ASSERT_EQ(run.status, 0) << run.errors;
  const Json json = result();
  EXPECT_EQ(json["schema_version"], 1);
  EXPECT_EQ(json["cnnbench_version"], report::version());
  EXPECT_DOUBLE_EQ(json["images_per_sec"], 3 * 4 / json["timed_seconds"].get<double>());
  EXPECT_GT(json["gflops_per_sec"], 0);
  EXPECT_GT(json["peak_memory_bytes"], 1 << 20);
  EXPECT_EQ(json["steps"]["seconds"].size(), 3);
  EXPECT_EQ(json["steps"]["loss"].size(), 3);
  EXPECT_EQ(json["config"]["optimizer"], "momentum");
  EXPECT_EQ(json["config"]["input"], "synthetic");
  EXPECT_EQ(json["config"]["arguments"].back(), "--save_batch=caf\uFFFD");
  EXPECT_EQ(json["engine"]["threads"], 1);
  EXPECT_FALSE(json["engine"]["passes"].empty());
  EXPECT_LE(json["self_check"]["worst_error"], json["self_check"]["tolerance"]);
}

TEST_F(Executable, ForwardOnlyShowsAccuracyAndNoLoss) {
  const Finished run = shell("small --forward_only");
  EXPECT_THAT(run.output, HasSubstr("Mode:        forward only\n"));
  EXPECT_THAT(run.output, ContainsRegex("total_loss\ttop_1_accuracy\ttop_5_accuracy\n"
                                        "1\t[^\t]*\t0\\.000\t[01]\\.[0-9]{3}\t[01]\\.[0-9]{3}\n"));
}

TEST_F(Executable, TheSeedDecidesTheRun) {
  const std::vector<double> first = losses_of("--tf_random_seed=5");
  EXPECT_EQ(losses_of("--tf_random_seed=5"), first);
  EXPECT_NE(losses_of("--tf_random_seed=6"), first);
}

TEST_F(Executable, ReferenceEngineAgreesAndSkipsTheSelfCheck) {
  const std::vector<double> native = losses_of("");
  const Finished run = shell("small --engine=reference");
  EXPECT_THAT(run.errors, HasSubstr("Self-check:  skipped"));
  EXPECT_TRUE(result()["self_check"].is_null());
  EXPECT_NEAR(result()["steps"]["loss"].back(), native.back(), 1e-3 * native.back());
}

TEST_F(Executable, SavedWeightsAndBatchContinueTheRunExactly) {
  losses_of("--save_batch=batch");
  const std::string replay =
      "--load_batch=batch --optimizer=momentum --num_warmup_batches=0 --init_learning_rate=1e-3 ";
  const std::vector<double> whole = losses_of(replay + "--num_batches=4");
  losses_of(replay + "--num_batches=2 --save_weights=weights");
  EXPECT_THAT(losses_of(replay + "--num_batches=2 --load_weights=weights --tf_random_seed=9"),
              ElementsAre(whole.at(2), whole.at(3)));
  EXPECT_NE(whole.at(2), whole.at(3));
  EXPECT_EQ(result()["config"]["input"], "replayed");
}

TEST_F(Executable, TrainsOnRecords) {
  folder_.write("data/train-00000-of-00001", input::imagenet_shard(/*examples=*/3, /*first_label=*/7));
  const Finished run = shell("small --data_dir=data --save_batch=batch");
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_THAT(run.output, HasSubstr("Dataset:     imagenet\n"));
  const HostTensor labels =
      formats::SafetensorsReader(folder_.path() / "batch").read("labels", {{4}, ElementType::kInt32});
  const std::span<const int32_t> values = labels.values<int32_t>();
  EXPECT_THAT(std::vector(values.begin(), values.end()), Each(testing::AnyOf(7, 8, 9)));
}

TEST_F(Executable, BadInputFailsTheRunByName) {
  folder_.write("data/train-00000-of-00001", input::imagenet_shard(3).substr(0, 500));
  // A sanitizer cannot start under this limit, and has one of its own.
  const std::string limit = kSanitized ? "" : "ulimit -d 2000000; ";
  for (const std::string name : {"data_dir=data", "data_dir=gone", "load_weights=gone", "load_batch=gone"}) {
    const Finished run = shell(formatted("{}small --{}", limit, name));
    EXPECT_EQ(run.status, 1) << name;
    EXPECT_THAT(run.errors, ContainsRegex("^error: .*" + split(name, '=').back()));
  }
}

TEST_F(Executable, FlagsANetworkThatDivergesOrDies) {
  write_weights("huge", 1e30);
  write_weights("zero", 0);
  const std::string cases[][2] = {{"--load_weights=huge", "non_finite_loss"},
                                  {"--load_weights=huge --forward_only", "non_finite_logits"},
                                  {"--load_weights=zero --forward_only", "constant_logits"}};
  for (const auto& [flags, code] : cases) {
    const Finished run = shell("small --data_name=cifar10 " + flags);
    EXPECT_EQ(run.status, 0);
    EXPECT_THAT(run.errors, ContainsRegex("warning: [^\n]* at warm-up step 1"));
    EXPECT_EQ(run.errors.find("warning:"), run.errors.rfind("warning:"));
    EXPECT_EQ(result()["warnings"].at(0)["code"], code);
    EXPECT_EQ(result()["steps"]["loss"].at(0).is_null(), code == "non_finite_loss");

    const Finished strict = shell("small --data_name=cifar10 --strict " + flags + " 2>&1");
    EXPECT_EQ(strict.status, 1);
    EXPECT_THAT(strict.output, EndsWith(kRule + "\n"));
  }
}

TEST_F(Executable, RefusesABatchThatCannotFit) {
  const Finished absurd = shell("small --batch_size=2000000000");
  EXPECT_EQ(absurd.status, 1);
  EXPECT_THAT(absurd.errors,
              ContainsRegex("needs about [0-9.]+ PiB .*largest that fits is --batch_size=[0-9]+"));
}

TEST_F(Executable, NamesTheLargestBatchUnderADataLimit) {
  if (kSanitized) {
    GTEST_SKIP() << "a sanitizer maps terabytes, so it cannot start under ulimit -d";
  }
  const Finished limited = shell("ulimit -d 400000; small --batch_size=500");
  EXPECT_EQ(limited.status, 1);
  ASSERT_THAT(limited.errors, HasSubstr("limited by the data-size limit (ulimit -d). The largest that fits"));
  const int largest = std::stoi(limited.errors.substr(limited.errors.rfind('=') + 1));
  // One less, since the memory in use at the check varies by a few pages.
  const Finished fitting = shell("ulimit -d 400000; small --batch_size=" + std::to_string(largest - 1));
  EXPECT_EQ(fitting.status, 0) << fitting.errors;
}

TEST_F(Executable, RefusesAnUnwritableFileBeforeTiming) {
  const Finished run = shell("small --save_weights=gone/weights");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, HasSubstr("cannot write 'gone/weights'"));
  EXPECT_THAT(run.output, Not(HasSubstr("warm up")));
}

TEST_F(Executable, KeepsTheMeasurementWhenAFileCannotBeWritten) {
  const Finished run = shell("ulimit -f 100; small --save_weights=weights");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, HasSubstr("cannot write 'weights'"));
  EXPECT_THAT(run.output, HasSubstr("total images/sec"));
  EXPECT_GT(result()["images_per_sec"], 0);
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "weights"));
}

TEST_F(Executable, LostOutputIsAnErrorAndNoSignal) {
  const Finished full = shell("small >/dev/full");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.errors, HasSubstr("cannot write to standard output"));
  const Finished closed =
      shell("{ small --num_batches=1000000000000 --display_every=1; echo \"status $?\" >&2; } | head -n 1");
  EXPECT_THAT(closed.errors, ContainsRegex("Broken pipe.*status 1\n"));
}

TEST_F(Executable, WrongCommandLinesExitWithTwo) {
  const Finished typo = shell("cnnbench --modle=resnet50");
  EXPECT_EQ(typo.status, 2);
  EXPECT_THAT(typo.errors, StartsWith("FATAL Flags parsing error: Unknown command line flag 'modle'"));
  const Finished contradiction = shell("small --num_epochs=1");
  EXPECT_EQ(contradiction.status, 2);
  EXPECT_EQ(contradiction.output, "");
  EXPECT_THAT(shell("small --pretrain_dir=gone").errors,
              ContainsRegex("note: --pretrain_dir.*error: --pretrain_dir"));
}

TEST_F(Executable, InformationAndDryRunsSucceedAndWriteNothing) {
  EXPECT_EQ(shell("cnnbench --version | head -n 1").output,
            "cnnbench " + std::string(report::version()) + "\n");
  const Finished help = shell("cnnbench --help");
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, StartsWith("Usage: cnnbench"));
  const Finished dry = shell("small --dry_run --data_dir=gone --xla");
  EXPECT_EQ(dry.status, 0);
  EXPECT_THAT(dry.output, EndsWith("==========\n"));
  EXPECT_THAT(dry.errors, StartsWith("note: --xla has no effect"));
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "result.json"));
}

// Whether the choices are stored depends on the load, so tests/run/test_verdict.py has that part.
TEST_F(Executable, MeasuresKernelsWithOrWithoutACache) {
  const std::string run = "small --data_name=cifar10 --kernel_choice=measured";
  const std::string cached = "export CNNBENCH_CACHE=cache; " + run;
  EXPECT_THAT(shell(cached + " --dry_run; ls").output, Not(HasSubstr("cache")));
  EXPECT_THAT(shell(cached).errors, HasSubstr("measured the kernels"));
  const Json first = result()["engine"];
  EXPECT_EQ(first["kernel_choice"], "measured");
  EXPECT_EQ(first["kernels"].at(0)["measured"], true);
  shell(cached + " --kernel_choice=fixed");
  EXPECT_EQ(result()["engine"]["kernels"].at(0)["measured"], false);

  const std::string troubles[][2] = {{"export CNNBENCH_CACHE=/dev/null; " + run, "while measuring kernels"},
                                     {"unset CNNBENCH_CACHE XDG_CACHE_HOME HOME; " + run, "a fixed rule"}};
  for (const auto& [script, note] : troubles) {
    const Finished finished = shell(script);
    EXPECT_EQ(finished.status, 0);
    EXPECT_THAT(finished.errors, HasSubstr(note));
  }
}

TEST_F(Executable, NoticesALauncher) {
  EXPECT_THAT(shell("export SLURM_STEP_NUM_TASKS=4; small").errors,
              HasSubstr("one of 4 that mpirun or srun"));
  EXPECT_EQ(result()["warnings"].at(0)["code"], "unconnected_ranks");
  const std::string horovod = "export OMPI_COMM_WORLD_SIZE=2; small --variable_update=horovod";
  EXPECT_EQ(shell(horovod).status, 1);  // its partner does not exist, and it may not train alone
  EXPECT_THAT(shell(horovod + " --dry_run").output, HasSubstr("['horovod/cpu:0', 'horovod/cpu:1']"));
}

}  // namespace
}  // namespace cnnbench::cli
