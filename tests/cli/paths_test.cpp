// What every path on a command line means, and the files that no run may destroy.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/command_line.h"
#include "cli/flag_parser.h"
#include "cli/program.h"
#include "flags/configure.h"
#include "input/sample_data.h"

namespace cnnbench::cli {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> names_of_path_flags() {
  std::vector<std::string> names;
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->path != flags::PathUse::kNone) {
      names.emplace_back(flag->name);
    }
  }
  return names;
}

std::string verdict_on(const std::vector<std::string>& words) {
  return refusal_of([&] { parse_flags(words); });
}

TEST(PathFlags, EveryFlagThatIsNamedLikeAPathSaysSo) {
  for (const flags::Flag* flag : flags::all_flags()) {
    const std::string_view name = flag->name;
    if (flag->group->no_effect_because.empty() && flag->type == flags::FlagType::kText &&
        (name.ends_with("_dir") || name.ends_with("file") || name.ends_with("_path") ||
         name.ends_with("json"))) {
      EXPECT_NE(flag->path, flags::PathUse::kNone) << name;
    }
  }
}

TEST(PathFlags, AllExpandATilde) {
  const passwd user = *getpwuid(getuid());
  const std::string users_home = user.pw_dir;
  const std::string by_name = formatted("~{}/x", std::string(user.pw_name));
  const std::string home = std::getenv("HOME") != nullptr ? std::getenv("HOME") : users_home;
  for (const std::string& name : names_of_path_flags()) {
    const auto value = [&](const std::string& text) {
      return parse_flags(std::vector{formatted("--{}={}", name, text)}).values.text(*flags::find_flag(name));
    };
    if (name != "flagfile") {
      EXPECT_EQ(value("~/x"), home + "/x") << name;
      EXPECT_EQ(value("~"), home) << name;
      EXPECT_EQ(value(by_name), users_home + "/x") << name;
      EXPECT_EQ(value("./~/x~"), "./~/x~") << name;
    }
    EXPECT_THAT(verdict_on({"--" + name + "=~no.such.user/x"}), HasSubstr("home folder that is unknown"));
  }
  EXPECT_EQ(parse_flags(words_of("--output=~/a.md,~/b.csv")).values.text(flags::kOutput),
            home + "/a.md," + home + "/b.csv");
  EXPECT_EQ(parse_flags(words_of("--label=~/x")).values[flags::kLabel], "~/x");
}

TEST(PathFlags, AllRefuseWhatAShellHasLeftBehind) {
  constexpr Expectation kValues[] = {{"", "names no file"},          {" ", "names no file"},
                                     {"$HOME/run", "a variable"},    {"runs/${JOB}", "a variable"},
                                     {"\"run\"", "quotes"},          {"\u201Crun\u201D", "quotes"},
                                     {"run --eval", "another flag"}, {"run &", "a command"},
                                     {"run; ls", "a command"},       {"run && ls", "a command"}};
  for (const std::string& name : names_of_path_flags()) {
    for (const auto& [value, reason] : kValues) {
      if (!std::string_view(value).empty() || (name != "data_dir" && name != "trace_file")) {
        EXPECT_THAT(verdict_on({formatted("--{}={}", name, value)}), HasSubstr(reason)) << name;
      }
    }
    EXPECT_THAT(verdict_on({"--" + name, "--nodropout"}), HasSubstr("needs a value")) << name;
  }
  EXPECT_THAT(verdict_on({"--output=a.md,"}), HasSubstr("names no file"));
  EXPECT_THAT(verdict_on({"--json=s3://bucket/r.json"}), HasSubstr("is a URL"));
  EXPECT_EQ(verdict_on({"--data_dir=", "--data_dir=my images - 2/c$", "--job_name=", "--ps_hosts="}),
            "accepted");
}

TEST(PathFlags, MayBeEmptyWhereTheOriginalsScriptsLeaveThemSo) {
  const flags::ParsedFlags parsed = parse_flags(words_of("--data_dir= --trace_file="));
  EXPECT_FALSE(parsed.values.has(flags::kDataDir) || parsed.values.has(flags::kTraceFile));
  EXPECT_THAT(parsed.notes, testing::UnorderedElementsAre(HasSubstr("synthetic"), HasSubstr("no trace")));
}

TEST(PathFlags, NoOutputNamesAnInputOrAnotherOutput) {
  const TemporaryFolder folder;
  const std::string file = (folder.path() / "file").string();
  const std::string link = (folder.path() / "link").string();
  const std::string twin = (folder.path() / "twin").string();
  folder.write("file", "--strict");
  std::filesystem::create_symlink("file", link);
  std::filesystem::create_hard_link(file, twin);
  for (const std::string& output : names_of_path_flags()) {
    for (const std::string& other : names_of_path_flags()) {
      if (flags::find_flag(output)->path != flags::PathUse::kOutput ||
          flags::find_flag(other)->path == flags::PathUse::kFolder || other == output) {
        continue;
      }
      const bool trains_on = output == "save_weights" && other == "load_weights";
      for (const std::string& spelling : {file, link, twin, (folder.path() / "./file").string()}) {
        EXPECT_THAT(verdict_on({"--" + output, spelling, "--" + other, file}),
                    HasSubstr(trains_on ? "accepted" : "name the same file"))
            << output << " " << other;
      }
    }
  }
}

class Outputs : public Executable {
 protected:
  void SetUp() override { folder_.write("net.txt", "image_side 8\nconv 4 3\nrelu\ndense 10\n"); }

  Finished tiny(const std::string& flags, const std::string& before = "") const {
    return shell(before + "small --model=net.txt --engine=reference " + flags);
  }

  void expect_refused(const std::string& script, const std::string& file) const {
    const std::string before = contents(file);
    const Finished run = shell(script);
    EXPECT_EQ(run.status, 2) << script;
    EXPECT_THAT(run.errors, HasSubstr("would destroy")) << script;
    EXPECT_EQ(contents(file), before) << script;
  }
};

TEST_F(Outputs, SpareFlagFilesCheckpointsAndLogs) {
  ASSERT_EQ(tiny("--train_dir=run --benchmark_log_dir=logs --save_weights=w").status, 0);
  folder_.write("outer", "--flagfile=inner");
  folder_.write("inner", "--strict");
  expect_refused("small --flagfile=outer --trace_file=inner", "inner");
  expect_refused("cnnbench all_reduce_benchmark --flagfile=outer --json=inner", "inner");
  expect_refused("cnnbench convnet alexnet --flagfile=outer --csv_file=inner", "inner");
  expect_refused("cnnbench best_batch --flagfile=outer --save_batch=inner", "inner");
  expect_refused("small --train_dir=run/ --json=run/checkpoint", "run/checkpoint");
  expect_refused("small --eval --train_dir=run/model.ckpt-4 --json=run/checkpoint", "run/checkpoint");
  expect_refused("small --train_dir=run --save_weights=run/model.ckpt-4.index", "run/model.ckpt-4.index");
  expect_refused("small --benchmark_log_dir=logs --json=logs/metric.log", "logs/metric.log");
  expect_refused("small --forward_only --load_weights=w --save_weights=w", "w");
  EXPECT_EQ(shell("small --train_dir=new --json=new/checkpoint").status, 2);
  EXPECT_EQ(shell("ln -s later soon; small --json=soon --save_batch=later").status, 2);
  EXPECT_EQ(
      tiny("--train_dir=run --num_batches=6 --json=run/r.json --save_weights=run/model.ckpt-7.safetensors")
          .status,
      0);
}

TEST_F(Outputs, SpareDataButMayLieBesideIt) {
  folder_.write("data/train-00000-of-00001", input::imagenet_shard(3));
  expect_refused("small --data_dir=data --json=data/train-00000-of-00001", "data/train-00000-of-00001");
  expect_refused(
      "mkdir links; ln -s ../data/train-00000-of-00001 links; small --data_dir=links "
      "--save_batch=data/train-00000-of-00001",
      "data/train-00000-of-00001");
  for (int repeat = 0; repeat < 2; ++repeat) {
    const Finished run = tiny("--data_dir=data --json=data/r --save_weights=data/w --trace_file=data/t");
    EXPECT_EQ(run.status, 0) << run.errors;
  }
}

TEST_F(Outputs, SpareTheResultsThatACommandReads) {
  ASSERT_EQ(tiny("--json=runs/r.json >old.md", "mkdir runs; ").status, 0);
  expect_refused("cnnbench report old.md --output=old.md", "old.md");
  expect_refused("ln -s runs/r.json r.csv; cnnbench compare runs old.md --output=r.csv", "runs/r.json");
  EXPECT_EQ(shell("cnnbench report runs --output=a.md,./a.md").status, 2);
  EXPECT_EQ(shell("for i in 1 2; do cnnbench report runs --output=runs/report.html || exit; done").status, 0);
}

TEST_F(Outputs, SpareASuitesFile) {
  folder_.write("s.toml", "[[case]]\nmodel = \"net.txt\"\n");
  expect_refused("cnnbench suite s.toml --save_weights=s.toml", "s.toml");
  expect_refused("cnnbench suite s.toml --trace_file=net.txt", "net.txt");
  folder_.write("s.toml", "[[case]]\nsave_batch = \"./s.toml\"\n");
  expect_refused("cnnbench suite s.toml", "s.toml");
}

TEST_F(Outputs, SpareWhatASuitesOtherCasesRead) {
  const std::string start = "batch_size = 2\n[case.a]\nsave_weights = ";
  folder_.write("s.toml", start + "'net.txt'\n[case.b]\nmodel = 'net.txt'\n");
  expect_refused("cnnbench suite s.toml", "net.txt");
  folder_.write("data/train-00000-of-00001", input::imagenet_shard(3));
  folder_.write("s.toml", start + "'data/train-00000-of-00001'\n[case.b]\ndata_dir = 'data'\n");
  expect_refused("cnnbench suite s.toml", "data/train-00000-of-00001");
  folder_.write("s.toml",
                start + "'w'\n[case.b]\nload_weights = 'w'\n[case.c]\npretrain_dir = 'run'\ntrials = 2\n");
  EXPECT_EQ(shell("cnnbench suite s.toml --list_cases").status, 0);
}

TEST_F(Outputs, ASuiteMayLeaveAPathOutOnPurpose) {
  folder_.write("s.toml", "batch_size = 2\ndata_dir = \"/d\"\n[[case]]\ndata_dir = [\"\", \"~/d\"]\n");
  EXPECT_THAT(shell("export HOME=/home/ann; cnnbench suite s.toml --list_cases").output,
              ContainsRegex(" --batch_size=2\n[^\n]*--data_dir=/home/ann/d"));
  EXPECT_EQ(shell("cnnbench suite s.toml --list_cases --train_dir=").status, 2);
}

TEST_F(Outputs, WordsOfCommandsArePathsToo) {
  ASSERT_EQ(tiny("--train_dir=~/run --model=~/net.txt --json=~/r.json", "export HOME=$PWD; ").status, 0);
  EXPECT_THAT(contents("run/checkpoint"), HasSubstr("model.ckpt-4"));
  EXPECT_EQ(shell("export HOME=$PWD; cnnbench report '~/r.json' && cnnbench layers '~/net.txt'").status, 0);
  for (const std::string command :
       {"report", "compare r.json", "import_logs r.json", "check_data", "project", "suite"}) {
    EXPECT_THAT(shell("cnnbench " + command + " ''").errors, HasSubstr("names no file")) << command;
  }
  EXPECT_THAT(tiny("--train_dir=~/old", "export HOME=$PWD; mkdir -p ./~/old; ").errors,
              HasSubstr("'./~/old' does"));
}

TEST_F(Outputs, ARunThatMeasuresNothingReplacesNothing) {
  const std::string flags = "--train_dir=run --save_batch=batch --benchmark_log_dir=logs ";
  ASSERT_EQ(tiny(flags).status, 0);
  const auto files = [&] {
    return contents("result.json") + contents("batch") + contents("logs/benchmark_run.log");
  };
  const std::string first = files();
  const Finished again = tiny(flags + "--benchmark_test_id=finished");
  EXPECT_EQ(again.status, 0);
  EXPECT_THAT(again.errors, HasSubstr("'result.json' stays as it was"));
  EXPECT_EQ(tiny(flags + "--data_dir=gone").status, 1);
  const Finished stopped =
      shell("'" CNNBENCH_PROGRAM
            "' --device=cpu --engine=reference --model=net.txt --num_warmup_batches=1000000000 "
            "--json=result.json --save_batch=batch --save_weights=batch2 --benchmark_log_dir=logs >log & "
            "until grep -q 'warm up' log || ! kill -0 $!; do sleep 0.05; done; kill $!; wait $!");
  EXPECT_THAT(stopped.errors, HasSubstr("interrupted the run after 0 timed steps"));
  EXPECT_TRUE(files() == first);
}

TEST_F(Outputs, ASecondRunKeepsTheFirstOnesBenchmarkLog) {
  for (const std::string id : {"one", "two", "three"}) {
    ASSERT_EQ(tiny("--benchmark_log_dir=logs --benchmark_test_id=" + id).status, 0);
  }
  EXPECT_THAT(contents("logs/benchmark_run.log.1"), HasSubstr("\"one\""));
  EXPECT_THAT(contents("logs/benchmark_run.log.2"), HasSubstr("\"two\""));
  EXPECT_THAT(contents("logs/benchmark_run.log"), HasSubstr("\"three\""));
  const std::string earlier = contents("logs/metric.log.1") + contents("logs/metric.log.2");
  EXPECT_THAT(contents("logs/metric.log"), testing::StartsWith(earlier));
  EXPECT_EQ(3 * std::ranges::count(earlier, '\n'), 2 * std::ranges::count(contents("logs/metric.log"), '\n'));
}

TEST_F(Outputs, DivergedWeightsDoNotReplaceTheirSource) {
  ASSERT_EQ(tiny("--save_weights=w").status, 0);
  const std::string finite = contents("w");
  EXPECT_EQ(tiny("--load_weights=w --save_weights=w --init_learning_rate=1e15").status, 1);
  EXPECT_TRUE(contents("w") == finite);
  EXPECT_EQ(tiny("--load_weights=w --save_weights=w --init_learning_rate=1e-6").status, 0);
  EXPECT_FALSE(contents("w") == finite);
}

TEST_F(Outputs, UnconnectedRanksDoNotShareAFile) {
  const Finished ranks =
      shell("export SLURM_STEP_NUM_TASKS=2; '" CNNBENCH_PROGRAM
            "' --device=cpu --engine=reference --model=net.txt "
            "--num_warmup_batches=1000000000 --json=result.json >log 2>&1 & "
            "until grep -q 'warm up' log || ! kill -0 $!; do sleep 0.05; done; export SLURM_PROCID=1; "
            "small --model=net.txt; echo shared $?; small --model=net.txt --json=own.json; echo own $?; kill "
            "$!; wait; ls -A");
  EXPECT_THAT(ranks.errors, HasSubstr("another rank writes 'result.json' too"));
  EXPECT_THAT(ranks.output, ContainsRegex("shared 1\n.*own 0\n"));
  EXPECT_THAT(ranks.output, Not(HasSubstr(".lock")));
}

TEST_F(Outputs, GetNoMessagesWhenAStandardStreamIsClosed) {
  for (const std::string closed : {"<&- 2>&-", "2>&-", "<&- >&-", "<&- >&- 2>&-"}) {
    const Finished run = tiny(
        "--train_dir=run --summary_verbosity=1 --save_summaries_steps=1 --benchmark_log_dir=run " + closed,
        "rm -rf run; ");
    EXPECT_EQ(run.status, closed.find(" >&-") == std::string::npos ? 0 : 1) << closed;
    EXPECT_EQ(shell("grep -rl 'Peak memory\\|Running warm up\\|error:' run").output, "") << closed;
  }
}

}  // namespace
}  // namespace cnnbench::cli
