// What a suite keeps, what it sets aside, and what it must never write.

#include <gmock/gmock.h>

#include "base/cpu_layout.h"
#include "suite/suites.h"

namespace cnnbench::suite {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kTinyNetwork = "image_side 8\nbatch_size 2\nconv 4 3\ndense 10\n";
const std::string kTinyNetworkFlags =
    "flags = '--device=cpu --engine=reference --model=net.txt --num_warmup_batches=0 "
    "--init_learning_rate=1e-9'\n";

TEST_F(Suites, ResumeOnlyTheSameWork) {
  folder_.write("net.txt", kTinyNetwork);
  folder_.write("weights", "1");
  folder_.write("more.flags", "--num_batches=3");
  folder_.write("data/train-00000-of-00001", "1");
  folder_.write(
      "s.toml",
      "trials = 1\nmodel = 'net.txt'\nload_weights = 'weights'\ndata_dir = 'data'\nflagfile = 'more.flags'\n"
      "launcher = 'env TOKEN=first sh ./fake 1'\n");
  ASSERT_EQ(suite().status, 0);
  calls();
  int set_aside = 0;
  for (const auto& [change, counts] : {std::pair("echo '# a comment' >> net.txt", false),
                                       {"touch weights data/*", false},
                                       {"sed -i s/first/second/ s.toml", false},
                                       {"sed -i 's/conv 4/conv 8/' net.txt", true},
                                       {"sed -i 's/batch_size 2/batch_size 4/' net.txt", true},
                                       {"printf 2 > weights", true},
                                       {"echo --num_batches=4 > more.flags", true},
                                       {"printf 2 > data/train-00000-of-00001", true},
                                       {"echo >> fake", true}}) {
    shell(change);
    const cli::Finished run = suite("--resume");
    EXPECT_EQ(run.status, 0) << run.errors;
    EXPECT_EQ(calls(), counts ? "1\n" : "\n") << change;
    set_aside += counts ? 1 : 0;
  }
  EXPECT_EQ(shell("find out/.earlier -name result.json | wc -l").output, formatted("{}\n", set_aside));
  if (allowed_cpus().size() > 1) {
    shell(formatted("taskset -c {} '" CNNBENCH_PROGRAM "' suite s.toml --output_dir=out --resume",
                    allowed_cpus().front()));
    EXPECT_EQ(calls(), "1\n");
  }
}

TEST_F(Suites, KeepTrialsThatReadWhatAnotherCaseWrote) {
  folder_.write(
      "s.toml",
      "trials = 1\nlauncher = 'sh ./fake 1'\n[case.a]\nsave_weights = 'w'\n[case.b]\nload_weights = './w'");
  ASSERT_EQ(suite().status, 0);
  folder_.write("w", "as case a left it");
  EXPECT_EQ(suite("--resume").status, 0);
  EXPECT_EQ(calls(), "1 1\n");
}

TEST_F(Suites, StopIfTheNetworkChangesUnderThem) {
  folder_.write("net.txt", kTinyNetwork);
  folder_.write("edit", "\"$@\" && sed -i 's/conv 4/conv 8/' net.txt");
  folder_.write("s.toml", kTinyNetworkFlags + "trials = 2\nnum_batches = 2\nlauncher = 'sh edit'");
  const cli::Finished run = suite();
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, HasSubstr("trial 2 is not the same work"));
  const results::StoredResults results = all_stored();
  ASSERT_EQ(results.size(), 2);
  EXPECT_TRUE(results[0].usable());
  EXPECT_EQ(results[1].fault, "its suite did not finish");
  EXPECT_EQ(shell("find out/.earlier -name result.json | wc -l").output, "1\n");
}

TEST_F(Suites, LeaveOtherFilesWhereTheyAre) {
  folder_.write("s.toml", "trials = 1\n[case.a]\nlauncher = 'sh ./fake 1'");
  ASSERT_EQ(suite().status, 0);
  const std::vector<std::string> mine = {"out/notes", "out/cases/notes", "out/cases/plots/a",
                                         "out" / SuiteFolder::case_folder("a") / "trial-1.txt"};
  for (const std::string& file : mine) {
    folder_.write(file, "mine");
  }
  EXPECT_EQ(suite("--resume").status, 0);
  EXPECT_EQ(suite("--restart").status, 0);
  for (const std::string& file : mine) {
    EXPECT_EQ(contents(file), "mine");
  }
}

TEST_F(Suites, RefuseDeepJson) {
  const std::string deep = R"({"layout_version": 1, "schema_version": 1, "x": )" + std::string(300'000, '[') +
                           std::string(300'000, ']') + "}";
  folder_.write("out/suite.json", deep);
  folder_.write("deep", deep);
  folder_.write("copy", "for word; do :; done; cp deep \"${word#*=}\"");
  folder_.write("s.toml", "trials = 1\n[case.a]\nlauncher = 'sh copy'");
  EXPECT_EQ(suite().status, 2);
  const cli::Finished run = suite("--output_dir=new");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, HasSubstr("nested more than 32 deep"));
}

TEST_F(Suites, WriteNoSecretAndMangleNoOtherWord) {
  folder_.write(
      "srun",
      "echo \"$*\" \"$CNNBENCH_JOB_TOKEN\"; [ $1 = fail ] && exit 1; shift 4; exec sh ./fake 1 \"$@\"");
  folder_.write("s.toml", R"(trials = 1
    [case.a]
    launcher = "sh srun pass --export=ALL,TOKEN=hunter2,OMP_NUM_THREADS=4 --map-by slot:PE=4"
    [case.b]
    launcher = "sh srun fail --password hunter2"
    [case.c]
    launcher = "TOKEN=hunter2 srun")");
  const cli::Finished run = shell(
      "export CNNBENCH_JOB_TOKEN=hunter2-of-the-job; cnnbench suite s.toml --output_dir=out; "
      "cnnbench interleave --trials=1 --output_dir=pairs 'KEY=hunter2 sh srun pass 2 3 4' "
      "'sh srun pass --token=hunter2 3 4'; cnnbench interleave '' 'TOKEN=hunter2 a | b'");
  EXPECT_THAT(run.output, HasSubstr("1 of 3 cases passed"));
  EXPECT_THAT(run.output + run.errors, Not(HasSubstr("hunter2")));
  EXPECT_EQ(shell("grep -rl hunter2 out pairs").output, "");
  EXPECT_EQ(shell("cat pairs/*/trial-1/output.log | wc -l").output, "2\n");
  EXPECT_EQ(stored("a")["trial"]["started_by"],
            "sh srun pass --export=ALL,TOKEN=...,OMP_NUM_THREADS=4 --map-by slot:PE=4 cnnbench");
}

TEST_F(Suites, SpreadNoSecretOfAStoredResultOrAnIdleFlag) {
  folder_.write("old.json", R"({"schema_version": 1, "images_per_sec": 1,
    "trial": {"started_by": "srun --export=ALL,TOKEN=hunter2 cnnbench"}})");
  EXPECT_EQ(results::read_results(folder_.path() / "old.json").results.at(0).fact("started_by"),
            "srun --export=ALL,TOKEN=... cnnbench");
  EXPECT_EQ(shell("small --data_name=cifar10 --launcher='env TOKEN=hunter2 mpirun'").status, 0);
  EXPECT_THAT(contents("result.json"), Not(HasSubstr("hunter2")));
}

// The launcher ends at the signal, while the benchmark below it has yet to save.
TEST_F(Suites, PassASignalOnAndWaitForTheCheckpoint) {
  folder_.write("net.txt", kTinyNetwork);
  folder_.write(
      "launch",
      "\"$@\" > steps & until grep -q images/sec steps; do sleep 0.1; done; kill -USR1 $PPID; wait");
  folder_.write("s.toml", kTinyNetworkFlags +
                              "trials = 1\nrun_seconds = 600\ntrain_dir = 'saved'\nlauncher = 'sh launch'");
  const cli::Finished run = suite();
  EXPECT_THAT(run.errors, HasSubstr("SIGUSR1 interrupted the runs"));
  EXPECT_THAT(contents("saved/checkpoint"), testing::ContainsRegex("model.ckpt-[1-9]"));
}

TEST_F(Suites, WarnOfDisturbedTrialsAndBaselines) {
  folder_.write("noisy", R"(for word; do case $word in --json=*) file=${word#*=};; esac; done
    echo '{"schema_version": 1, "images_per_sec": 1, "warnings": [{"code": "disturbed", "message": "a"}]}' > $file)");
  folder_.write("s.toml", "trials = 2\n[case.a]\nlauncher = 'sh noisy'");
  EXPECT_THAT(suite().errors, HasSubstr("2 of 2 trials were disturbed"));
  EXPECT_THAT(suite("--resume").errors, HasSubstr("2 of 2 trials were disturbed"));
  EXPECT_THAT(shell("cnnbench interleave --trials=1 'sh noisy' 'sh ./fake 1'").errors,
              HasSubstr("1 of 2 trials were disturbed"));
  folder_.write("s.toml", "trials = 1\n[case.a]\nlauncher = 'sh ./fake 1'");
  EXPECT_THAT(suite("--output_dir=new --baseline=out").errors, HasSubstr("disturbed"));
}

}  // namespace
}  // namespace cnnbench::suite
