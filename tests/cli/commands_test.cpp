#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/files.h"
#include "cli/command_line.h"
#include "cli/commands/table.h"
#include "cli/help.h"
#include "flags/configure.h"
#include "graph/passes/passes.h"
#include "models/model.h"
#include "report/text_table.h"
#include "run/convnet_timing.h"
#include "support/temporary_folder.h"

namespace cnnbench::cli {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

class Commands : public testing::Test {
 protected:
  std::string path(const std::string& name) const { return folder_.path() / name; }
  std::string contents(const std::string& name) const { return read_file_if_present(path(name)).value(); }

  // What the command prints on standard output, or why it is refused.
  std::string output_of(const std::string& line) const {
    const std::vector<std::string> words = words_of(line);
    std::FILE* output = std::fopen(path("output").c_str(), "w");
    std::FILE* errors = std::fopen(path("errors").c_str(), "w");
    const std::string refusal = refusal_of([&] {
      run_command(*find_command(words.front()), std::span(words).subspan(1), report::Console(output, errors));
    });
    std::fclose(output);
    std::fclose(errors);
    return refusal == "accepted" ? contents("output") : "refused: " + refusal;
  }

  // What bash offers for the last of these words, which are split as bash splits them.
  std::string completions(const std::string& words) const {
    folder_.write("script",
                  output_of("completion bash") + "COMP_WORDS=(cnnbench " + words +
                      ")\nCOMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n_cnnbench\necho -n \"${COMPREPLY[*]}\"");
    const std::string command = "bash '" + path("script") + "' >'" + path("offers") + "' 2>&1";
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
    return contents("offers");
  }

  TemporaryFolder folder_;
};

run::RunConfig config_of(const std::string& line) {
  flags::ParsedFlags parsed = parse_flags(words_of("--device=cpu --dry_run " + line));
  flags::adopt_model_defaults(parsed.values);
  return flags::configure(parsed, [](const std::string& note) { ADD_FAILURE() << note; });
}

TEST_F(Commands, AllHaveHelp) {
  for (const Command& command : commands()) {
    const std::string name(command.name);
    EXPECT_THAT(output_of(name + " --help"), testing::StartsWith("Usage: cnnbench " + name));
    EXPECT_EQ(output_of("help " + name), output_of(name + " -h"));
    EXPECT_THAT(help_text(/*full=*/false), HasSubstr("\n  cnnbench " + name));
  }
}

TEST_F(Commands, ExplainEachMistake) {
  constexpr Expectation kCases[] = {
      {"models --batch_size=1", "does not take --batch_size"},
      {"models cifar10", "'cifar10' is neither"},
      {"models --data_name=coco", "later version"},
      {"layers", "name one model"},
      {"layers vgg16 --model=vgg19", "name one model"},
      {"layers vg16", "Did you mean vgg16?"},
      {"layers ssd300", "a later version brings it"},
      {"layers ./missing", "cannot read the model file './missing': No such file"},
      {"completion", "give one of: bash, zsh, fish"},
      {"help layer", "Did you mean layers?"},
      {"convnet alexnt", "Did you mean alexnet?"},
      {"convnet alexnet --optimizer=adam", "does not take --optimizer"},
      {"convnet alexnet --forward_only --forward_backward_only", "nothing to time"},
      {"convnet alexnet --csv_file=a --timer_json=./a", "the same file"},
  };
  for (const auto& [line, message] : kCases) {
    EXPECT_THAT(output_of(std::string(line)), testing::AllOf(HasSubstr("refused: "), HasSubstr(message)));
  }
}

TEST_F(Commands, ListModelsAndLayers) {
  const std::string models = output_of("models --data_name=cifar10");
  EXPECT_THAT(models, ContainsRegex("\nresnet56 +cifar10 +32 +128 +853083 +0.2510 +0.7520\n"));
  EXPECT_THAT(models, Not(HasSubstr("imagenet")));

  EXPECT_THAT(output_of("layers alexnet"),
              ContainsRegex("\n +1  conv 11x11/4 +0 +55x55x64 +23232 +140.554  conv0/conv2d/kernel\n"));
  EXPECT_THAT(output_of("layers --data_name cifar10 alexnet"),
              HasSubstr("alexnet for cifar10: 1756619 parameters"));
  EXPECT_THAT(output_of("layers resnet20"), ContainsRegex(" add +2,7 "));
}

TEST_F(Commands, BashCompletesCommandsFlagsAndValues) {
  EXPECT_EQ(completions("lay"), "layers");
  EXPECT_EQ(completions("--batch_s"), "--batch_size=");
  EXPECT_EQ(completions("--strict --nodrop"), "--nodropout");
  EXPECT_EQ(completions("--model = vgg"), "vgg11 vgg16 vgg19");
  EXPECT_EQ(completions("--data_format ="), "NHWC NCHW");
  EXPECT_EQ(completions("--optimizer r"), "rmsprop");
  EXPECT_EQ(completions("--optimizer=r"), "--optimizer=rmsprop");
  EXPECT_EQ(completions("--json = ''"), "");
  EXPECT_EQ(completions("convnet o"), "overfeat");
  EXPECT_EQ(completions("convnet alexnet --forward"), "--forward_only --forward_backward_only");
}

TEST_F(Commands, EveryShellLearnsEveryFlag) {
  const std::string zsh = output_of("completion zsh");
  const std::string fish = output_of("completion fish");
  for (const flags::Flag* flag : flags::all_flags()) {
    EXPECT_THAT(zsh, HasSubstr("'--" + std::string(flag->name) +
                               (flag->type == flags::FlagType::kBoolean ? "[" : "=[")));
    EXPECT_THAT(fish, HasSubstr(" -l " + std::string(flag->name) + " "));
  }
}

TEST_F(Commands, ConvnetPrintsAndWritesWhatTheScriptsDo) {
  const std::string time = "[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}\\.[0-9]{6}";
  const std::string seconds = "[0-9]+\\.[0-9]{3}";
  const std::string across = " across 10 steps, " + seconds + " \\+/- " + seconds + " sec / batch\n";
  const std::string step = time + ": step 10, duration = " + seconds + "\n";
  const std::string small =
      "convnet small_overfeat --batch_size 1 --kernel_choice=fixed --num_warmup_batches=0 --timer_json=" +
      path("json");

  EXPECT_THAT(output_of(small + " --num_batches=10 --csv_file=" + path("csv")),
              MatchesRegex(step + time + ": Forward" + across + step + time + ": Forward-backward" + across));
  const std::string figures = "," + time + ",10,[0-9.e-]+,[0-9.e-]+\r\n";
  EXPECT_THAT(contents("csv"), MatchesRegex("Forward" + figures + "Forward-backward" + figures));
  EXPECT_THAT(contents("errors"), HasSubstr("Self-check passed"));

  EXPECT_THAT(output_of(small + " --num_batches=1 --forward_backward_only"),
              MatchesRegex(time + ": Forward-backward across 1 steps[^\n]*\n"));
  EXPECT_THAT(contents("json"), Not(HasSubstr("time_fw_norm")));
  EXPECT_THROW(output_of(small + " --batch_size=2000000000"), RunError);
}

TEST(TextTable, LinesUpWideAndCombinedCharacters) {
  const std::vector<report::TableRow> rows = {
      {"abcde", "1"}, {"\u8a13\u7df4", "22"}, {"e\u0301\u00e9", "3"}, {"\xFF", "4"}, {"", "5"}};
  EXPECT_THAT(
      split(report::TextTable{"lr", rows}.text(), '\n'),
      ElementsAre("abcde   1", "\u8a13\u7df4   22", "e\u0301\u00e9      3", "\xFF       4", "        5"));
}

TEST(Convnet, CountsEveryStep) {
  const std::vector<double> seconds = {1, 2, 3, 6};
  const std::vector<report::PhaseTiming> timings = {
      report::summarize_phase(report::ConvnetPhase::kForward, std::span(seconds).first(2)),
      report::summarize_phase(report::ConvnetPhase::kForwardBackward, seconds)};
  EXPECT_THAT(report::format_phase(timings[1]), HasSubstr("across 4 steps, 3.000 +/- 1.871 sec"));
  EXPECT_EQ(report::format_phases_json(timings),
            "{\n  \"time_fw_norm\": 1.5,\n  \"time_fwbw_norm\": 3,\n  \"execution_time\": 3\n}\n");
}

TEST(Convnet, KeepsEveryGradientThoughNoUpdateReadsIt) {
  const run::LoopPlan plan = run::convnet_plan({.model = *models::find_model("imagenet", "convnet_alexnet"),
                                                .step = {.batch_size = 2, .classes = 1000}},
                                               report::ConvnetPhase::kForwardBackward);
  graph::Graph graph = training::build_step_graph(*plan.task, plan.step).graph;
  const double flops = graph.flops();
  graph::remove_dead_nodes(graph);
  EXPECT_EQ(graph.flops(), flops);
  EXPECT_EQ(std::ranges::count_if(
                graph.nodes(), [](const graph::Node& node) { return node.is<graph::ConvWeightGradient>(); }),
            5);
  EXPECT_EQ(graph.outputs().size(), 2 + graph.variables().size());  // with the logits and the loss
}

TEST(OptimizerChoice, AdamWBringsPyTorchsDefaultsAndNoL2Loss) {
  const run::RunConfig usual = config_of("--model=resnet50 --optimizer=adamw");
  EXPECT_EQ(usual.step.optimizer.decoupled_decay, 0.01F);
  EXPECT_EQ(usual.step.optimizer.weight_decay, 0);
  EXPECT_EQ(usual.rate(0), 0.001);
  const run::RunConfig given = config_of(
      "--optimizer=adamw --weight_decay=0.05 --piecewise_learning_rate_schedule=0.5 --label_smoothing=0.1");
  EXPECT_EQ(given.step.optimizer.decoupled_decay, 0.05F);
  EXPECT_EQ(given.rate(0), 0.5);
  EXPECT_EQ(given.step.label_smoothing, 0.1F);
}

TEST(ModelChoice, SmallResnetBringsItsOwnDefaults) {
  const run::RunConfig usual = config_of("--model=small_resnet");
  EXPECT_EQ(usual.step.optimizer.kind, graph::OptimizerKind::kAdam);
  EXPECT_EQ(usual.step.optimizer.weight_decay, 0);
  EXPECT_EQ(usual.step.classes, 500);
  EXPECT_EQ(config_of("--model=small_resnet --optimizer=sgd").step.optimizer.kind,
            graph::OptimizerKind::kSgd);
  EXPECT_THAT(config_of("--model=small_resnet --data_dir=d").setup.arguments, testing::Contains("--ml_perf"));
  EXPECT_THAT(config_of("--model=small_resnet --data_dir=cifar10").setup.arguments,
              Not(testing::Contains("--ml_perf")));
  EXPECT_THAT(config_of("--model=small_resnet --forward_only").setup.arguments,
              ElementsAre("--device=cpu", "--dry_run", "--model=small_resnet", "--forward_only"));
}

TEST(ModelChoice, PrintsTheNamesOfTfCnnBenchmarks) {
  EXPECT_EQ(config_of("--model=lenet").setup.model, "lenet5");
  EXPECT_EQ(config_of("--model=official_resnet50").setup.model, "official_resnet_50_v1");
  EXPECT_EQ(config_of("--model=nasnetlarge").setup.model, "nasnet");
}

TEST_F(Commands, AModelFileTakesTheDataSetsClassesAndSide) {
  folder_.write("net", "batch_size 5\ndense classes\n");
  const run::RunConfig config = config_of("--data_name=cifar10 --model=" + path("net"));
  EXPECT_EQ(config.setup.model, path("net"));
  EXPECT_EQ(config.step.batch_size, 5);
  EXPECT_EQ(config.step.classes, 11);
  EXPECT_EQ(config.model.image_side, 32);
}

}  // namespace
}  // namespace cnnbench::cli
