#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "report/shell_command.h"
#include "suite/child_run.h"
#include "suite/suite.h"
#include "suite/thresholds.h"
#include "suite/trial_loop.h"
#include "support/temporary_folder.h"

namespace cnnbench::suite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

std::vector<SuiteCase> cases_in(std::string_view text) {
  return expand_sweeps(parse_suite(split(text, '\n'), "s.toml").cases);
}

Words names_of(const std::vector<SuiteCase>& cases) {
  Words names(cases.size());
  std::ranges::transform(cases, names.begin(), &SuiteCase::name);
  return names;
}

std::string flags_in(const SuiteCase& one) {
  Words words(one.settings.size());
  std::ranges::transform(one.settings, words.begin(), &Setting::argument);
  return join(words, " ");
}

constexpr std::string_view kSweep = R"(trials = 2
batch = [8, 16]
min_images_per_sec = 1

[[case]]
name = "train"
model = ["lenet", "vgg11"]
max_peak_memory_bytes = "1.5 GiB"

[[case]]
name = "one"
batch_size = 1
flags = "--label 'a b' --nodropout"
min_images_per_sec = 2.5
time_limit = "2 min"
)";

TEST(SuiteFile, SweepsListsAndLetsCasesOverrideWhatIsShared) {
  const std::vector<SuiteCase> cases = cases_in(kSweep);
  ASSERT_THAT(names_of(cases), ElementsAre("train/batch_size=8/lenet", "train/batch_size=8/vgg11",
                                           "train/batch_size=16/lenet", "train/batch_size=16/vgg11", "one"));
  EXPECT_EQ(flags_in(cases[2]), "--batch_size=16 --model=lenet");
  EXPECT_EQ(cases[2].thresholds.at(1).maximum, 1.5 * (1 << 30));
  EXPECT_EQ(flags_in(cases[4]), "--batch_size=1 --label=a b --nodropout");
  EXPECT_EQ(cases[4].thresholds.at(0).minimum, 2.5);
  EXPECT_EQ(cases[4].trials, 2);
  EXPECT_EQ(cases[4].time_limit, 120);
}

TEST(SuiteFile, ReadsWhatPeopleType) {
  const TemporaryFolder folder;
  for (const char* text :
       {"\xEF\xBB\xBF[[case]]\r\nname = 'True'\r\nbatch_size = 4\r\nforward_only = true",
        "[[CASES]]\rName = \"True\" # it's\rBatch-Size = 4.0\rFORWARD_ONLY = TRUE\r",
        "[Case.\"True\"]\n--batch_size\xC2\xA0= '4'\nforward_only=True\n",
        "[Defaults]\nbatch = 4\n[case]\nname = ' True '\n[case.flags]\nforward_only = true\n",
        "name = 'True'\nflags = ['--batch_size 4', '--forward_only=true']\n"}) {
    const std::vector<SuiteCase> cases = expand_sweeps(read_suite_file(folder.write("s.toml", text)).cases);
    ASSERT_THAT(names_of(cases), ElementsAre("True")) << text;
    EXPECT_EQ(flags_in(cases[0]), "--batch_size=4 --forward_only=true") << text;
  }
}

TEST(SuiteFile, GivesTheLineOfEachMistake) {
  constexpr cli::Expectation kMistakes[] = {
      {"\n[[case]]\nmodel = lenet", "s.toml:3: "},
      {"[case]\nmodel = 'a'\n[case]\n", "s.toml:3: "},
      {"[[case]]\nmodel = 'a'\nModel = 'b'", "s.toml:3: Model: this repeats s.toml:2"},
      {"[[case]]\nname = 'a'\n[[case]]\nname = 'a'", "s.toml:3: a second case is named 'a'"},
      {"[[case]]\nbatch = [1, 1]", "Give each value of a list once"},
      {"[[case]]\nbatch = []", "s.toml:2: batch: the list is empty"},
      {"[[case]]\ntrials = [1, 2]", "s.toml:2: trials: give one value"},
      {"[[case]]\ntrials = 0", "s.toml:2: trials: give a whole number"},
      {"[[case]]\nmin_images_per_sec = nan", "s.toml:2: "},
      {"[[case]]\nmin_images_per_sec = '1,5'", "s.toml:2: "},
      {"[[case]]\nmin_top_1 = 75", "s.toml:2: min_top_1: an accuracy is at most 1"},
      {"[[case]]\nmin_loss = 2\nmax_loss = 1", "s.toml:1: min_loss is above max_loss"},
      {"[[case]]\ntolerance = 0.05", "Write \"5%\" or \"0.05%\""},
      {"[[case]]\nname = \"a\\u001b[2J\"", "s.toml:2: name: give a name on one line"},
      {"[[case]]\nflags = 'lenet'", "s.toml:2: 'lenet' is neither"},
      {"[[case]]\nlauncher = 'a | b'", "s.toml:2: launcher: no shell reads"},
      {"[[case]]\nflags = ['--a=1', '--a=2']", "s.toml:2: flags: --a comes twice"},
      {"[[case]]\nlauncher = ['a 1', 'a 2']", "s.toml:2: launcher: give one value"},
      {"[[benchmark]]\nmodel = 'a'", "s.toml:1: benchmark: no such table"},
      {"# nothing\ntrials = 2", "holds no cases"}};
  for (const cli::Expectation& mistake : kMistakes) {
    EXPECT_THAT(cli::refusal_of([&] { cases_in(mistake.line); }), HasSubstr(mistake.text)) << mistake.line;
  }
  std::string huge;
  for (int axis = 0; axis < 70; ++axis) {
    huge += formatted("flag{} = [1, 2]\n", axis);
  }
  EXPECT_THAT(cli::refusal_of([&] { cases_in(huge); }),
              HasSubstr("s.toml:14: this makes more than 10000 cases"));
}

TEST(SuiteFile, RefusesDamageByName) {
  constexpr std::string_view kDamage = "[]{}=\"'\\#.,\n -_09eT\xFF\xC2\x01";
  Random random(9);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string text(kSweep);
    for (int64_t edits = 1 + random.below(3); edits > 0; --edits) {
      text.replace(random.below(std::ssize(text)), random.below(3), 1,
                   kDamage[random.below(std::ssize(kDamage))]);
    }
    if (const std::string refusal = cli::refusal_of([&] { cases_in(text); }); refusal != "accepted") {
      ++refused;
      ASSERT_THAT(refusal, testing::StartsWith("s.toml:")) << text;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(SuiteFilter, TakesNamesPartsAndExpressions) {
  const std::vector<SuiteCase> cases = {{.name = "a.net"}, {.name = "a.net_big"}, {.name = "c++ (b)"}};
  const auto chosen = [&](const Words& patterns) { return names_of(filter_cases(cases, patterns)); };
  EXPECT_THAT(chosen({"A.NET"}), ElementsAre("a.net"));
  EXPECT_THAT(chosen({"net"}), ElementsAre("a.net", "a.net_big"));
  EXPECT_THAT(chosen({"++ (", "^a.*g$"}), ElementsAre("a.net_big", "c++ (b)"));
  EXPECT_THAT(chosen({"a.filter:net_.*"}), ElementsAre("a.net_big"));
  EXPECT_THAT(cli::refusal_of([&] { chosen({"net", "[x"}); }), HasSubstr("'[x' selects no case"));
}

TEST(SuiteFilter, RefusesAnExpressionThatWouldTakeGigabytes) {
  const std::vector<SuiteCase> cases = {{.name = "a"}};
  for (const std::string& pattern : {std::string("((b{999}){999}){999}"), "b" + std::string(60, '+')}) {
    EXPECT_THAT(cli::refusal_of([&] { filter_cases(cases, Words{pattern}); }), HasSubstr("too complex"));
  }
  EXPECT_THAT(cli::refusal_of([&] { filter_cases(cases, Words{std::string(100'000, '(')}); }),
              HasSubstr("--filter"));
}

TEST(SuiteFile, RefusesWhatWouldTakeTheStackOrTheMemory) {
  const auto times = [](int count, const std::string& text) { return join(Words(count, text), ""); };
  for (const auto& [text, message] :
       {std::pair("x = [\n" + times(120, "{" + times(2000, "a.") + "a = [\n"),
                  "s.toml:2: this is nested more than 32"),
        {"x = " + times(33, "[\n"), "s.toml:33: this is nested"},
        {times(10'001, "[[case]]\n"), "more than 10000 cases"},
        {"label = '''" + times(500, times(1000, "x") + "\n") + "'''\n" + times(1000, "[[case]]\n"),
         "add up to more"}}) {
    EXPECT_THAT(cli::refusal_of([&] { cases_in(text); }), HasSubstr(message));
  }
  EXPECT_EQ(cases_in("weight_decay = [0.1, " + times(40, "0.2, ") + "]\nlabel = '" + times(40, "[.") +
                     "'\n[[case]]\nweight_decay = 0")
                .size(),
            1);
}

TEST(Thresholds, OnAccuracyAreNeverMetByADeadOrDivergedNetwork) {
  for (const char* code : {"constant_logits", "non_finite_loss", "non_finite_logits", "skipped_update"}) {
    std::vector<results::StoredThreshold> thresholds = {{.metric = "top_1", .minimum = 0.5},
                                                        {.metric = "images_per_sec", .minimum = 1}};
    judge_thresholds({.images_per_second = 2, .warnings = {{.code = code}}, .top_1 = 1}, thresholds);
    EXPECT_EQ(thresholds[0].met, code == std::string_view("skipped_update")) << code;
    EXPECT_TRUE(thresholds[1].met);
  }
}

TEST(PerfZeroSuite, SpellsOutTheWordsOfAName) {
  const auto flags = [](const std::string& method) {
    return flags_in(
        filter_cases(std::ranges::find(built_in_suites(), "perfzero", &BuiltInSuite::name)->make().cases,
                     Words{"leading_indicators_test." + method})
            .at(0));
  };
  EXPECT_EQ(flags("Resnet50v15Benchmarks.benchmark_fp16_xla_compile_batch128_synth_1gpu_gpuparams"),
            "--num_gpus=1 --model=resnet50_v1.5 --optimizer=momentum --batch_size=128 "
            "--loss_type_to_report=base_loss --compute_lr_on_cpu --single_l2_loss_op --use_fp16 "
            "--xla_compile --num_batches=200");
  EXPECT_EQ(flags("TrivialBenchmarks.benchmark_fakedistort_128batch"),
            "--num_gpus=8 --model=trivial --variable_update=independent --data_dir={fake_data} "
            "--data_name=imagenet --distortions --batch_size=128");
}

TEST(Thresholds, PassOnTheBoundAndFailWithoutAFigure) {
  std::vector<results::StoredThreshold> thresholds = {
      {.metric = "images_per_sec", .minimum = 10, .maximum = 10},
      {.metric = "top_1", .maximum = 1},
      {.metric = "loss", .maximum = 2}};
  EXPECT_THAT(judge_thresholds({.images_per_second = 10, .losses = {1, 2.5}}, thresholds),
              ElementsAre(HasSubstr("top_1 has a threshold, but"), "loss is 2.5, above the maximum of 2."));
  EXPECT_TRUE(thresholds[0].met);
  EXPECT_FALSE(thresholds[1].met || thresholds[2].met);
}

TEST(CommandWords, AreSplitWithoutAShell) {
  EXPECT_THAT(report::split_command(R"( a\ b '$(c)'"\"d" '' e\)"
                                    "\nf"),
              ElementsAre("a b", "$(c)\"d", "", "ef"));
  EXPECT_THAT(cli::refusal_of([] { report::split_command("a 'b"); }), HasSubstr("is not closed"));
  const ChildRun ours = parse_child_command("A=1=2 cnnbench --b=c");
  EXPECT_THAT(ours.process.environment, ElementsAre(testing::Pair("A", "1=2")));
  EXPECT_THAT(ours.arguments, ElementsAre("--b=c"));
  EXPECT_THAT(parse_child_command("old/cnnbench --b=c").program, ElementsAre("old/cnnbench", "--b=c"));
}

TEST(FolderNames, AreSafeAndDistinct) {
  std::set<std::string> names;
  for (const std::string& text : Words{"..", "../..", "/", "a/b", "a b", "A b", ".x", "-rf",
                                       std::string(999, 'x'), std::string(998, 'x')}) {
    EXPECT_THAT(folder_name_for(text), testing::MatchesRegex("[A-Za-z0-9_][A-Za-z0-9_-]{9,110}"));
    EXPECT_TRUE(names.insert(folder_name_for(text)).second) << text;
  }
}

// `named` is what a refusal claims would fit; 0 if it claims nothing.
ChildOutcome attempt_within(int64_t size, int64_t fits, int64_t named) {
  if (size <= fits) {
    return {.result = {.batch_size = size}};
  }
  return {.end = RunEnd::kOutOfMemory,
          .reason = named > 0 ? formatted("The largest that fits is --batch_size={}.", named) : ""};
}

TEST(LargestBatch, IsFoundWhateverTheRefusalsOverstate) {
  Random random(3);
  for (int round = 0; round < 300; ++round) {
    const int64_t limit = 1 + random.below(5000);
    const int64_t fits = round < 8 ? round / 4 : random.below(6000);
    int attempts = 0;
    const LargestBatch found = find_largest_batch(limit, [&](int64_t size) {
      ++attempts;
      const int64_t named[] = {0, fits, fits + 40, size - 1};
      return attempt_within(size, fits, named[round % 4]);
    });
    ASSERT_EQ(found.size, std::min(fits, limit));
    ASSERT_EQ(found.outcome.result.batch_size, found.size);
    ASSERT_LE(attempts, round % 4 == 1 && fits > 0 ? 2 : 19);
  }
}

TEST(LargestBatch, IsNotClaimedAfterAnotherKindOfFailure) {
  const LargestBatch found = find_largest_batch(100, [](int64_t size) {
    return size == 75 ? ChildOutcome{.end = RunEnd::kCrashed} : attempt_within(size, 90, 0);
  });
  EXPECT_EQ(found.size, 0);
  EXPECT_EQ(found.outcome.end, RunEnd::kCrashed);
}

}  // namespace
}  // namespace cnnbench::suite
