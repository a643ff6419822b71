#include "models/file/model_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/random.h"
#include "base/text.h"
#include "models/networks.h"
#include "models/summary.h"
#include "support/temporary_folder.h"

namespace cnnbench::models {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

const ModelFileContext kContext{.dataset = "imagenet", .classes = 1001, .image_side = 16};

// Semicolons stand for line breaks.
Model model_of(const std::string& text) { return parse_model_file("net", split(text, ';'), kContext); }

std::string verdict_on(const std::string& text) {
  try {
    model_of(text);
    return "accepted";
  } catch (const UsageError& error) {
    return error.what();
  }
}

std::vector<std::string> layers_of(const Model& model) {
  const training::StepGraph step = step_of(model);
  std::vector<std::string> lines;
  for (const LayerSummary& layer : summarize_layers(step.graph, step.inputs[0], step.output)) {
    lines.push_back(formatted("{} {} {}", layer.description, layer.output.to_string(), layer.parameters));
  }
  return lines;
}

TEST(ModelFile, RebuildsABuiltInModelExactly) {
  const Model model = model_of(
      "image_side 224;"
      "block unit channels kernel=1 stride=1; conv channels kernel stride fixed bias=false; batch_norm; end;"
      "block path width stride=1; unit width; relu; unit width 3 stride; relu; unit 4*width; end;"
      "block stage width more stride=2;"
      "  add; branch; unit width*8/2 stride=stride; branch; path width stride; end; relu;"
      "  repeat more; add; branch; branch; path width; end; relu; end;"
      "end;"
      "unit 64 7 2; relu; max_pool 3 2 same;"
      "stage 64 2 stride=1; stage 128 3; stage 256 5; stage 512 2; spatial_mean; dense classes");
  EXPECT_EQ(layers_of(model), layers_of(model_named("resnet50_v1.5")));
}

TEST(ModelFile, HasEveryKindOfLayer) {
  const Model model = model_of(
      "conv 8 1x7 stride=2; depthwise_conv 3 padding=valid; batch_norm scale=false; relu6; "
      "local_response_norm;"
      "concat; branch; max_pool 2; branch; average_pool 2; end; drop_path keep=0.9; flatten; dropout keep=.5;"
      "dense 5 bias=false");
  EXPECT_THAT(layers_of(model),
              testing::ElementsAre("images [1, 16, 16, 3] 0", "conv 1x7/2 [1, 8, 8, 8] 168",
                                   "bias_add [1, 8, 8, 8] 8", "depthwise_conv 3x3 [1, 6, 6, 8] 72",
                                   "batch_norm [1, 6, 6, 8] 8", "relu6 [1, 6, 6, 8] 0",
                                   "local_response_norm [1, 6, 6, 8] 0", "max_pool 2x2/2 [1, 3, 3, 8] 0",
                                   "average_pool 2x2/2 [1, 3, 3, 8] 0", "concat [1, 3, 3, 16] 0",
                                   "drop_path keep=0.9 [1, 3, 3, 16] 0", "flatten [1, 144] 0",
                                   "dropout keep=0.5 [1, 144] 0", "dense [1, 5] 720"));
  EXPECT_EQ(model.classes, 5);
}

TEST(ModelFile, ABlockMayTakeTheNameOfANewerLayerUnlessThatIsInUse) {
  EXPECT_EQ(layers_of(model_of("silu; dense 2"))[1], "silu [1, 16, 16, 3] 0");
  EXPECT_EQ(layers_of(model_of("block silu; relu; end; silu; dense 2"))[1], "relu [1, 16, 16, 3] 0");
  EXPECT_THAT(verdict_on("silu; block silu; relu; end; dense 2"), HasSubstr("has a meaning already"));
}

TEST(ModelFile, TrainsWithLayerNormAndSilu) {
  const Model model =
      model_of("conv 8 3 2; layer_norm; silu; dense 12; layer_norm epsilon=1e-3; silu; dense classes");
  EXPECT_THAT(layers_of(model),
              testing::IsSupersetOf({"layer_norm [1, 8, 8, 8] 16", "layer_norm [1, 12] 24"}));
  const Trained expected = train(model, {.batch_size = 4}, &engines::kReferenceEngine, 5, 0.1F);
  const Trained actual = train(model, {.batch_size = 4}, &engines::kCpuEngine, 5, 0.1F);
  EXPECT_LT(actual.losses.back(), actual.losses.front() - 0.5F);
  EXPECT_LT(relative_error(actual.first_change, expected.first_change), 1e-3);
}

TEST(ModelFile, TakesSettingsAndLooseTyping) {
  const Model model =
      model_of("Batch_Size = 7 # seven;\tlearning_rate\u00A00.25;;IMAGE_SIDE 9; Dense features = 2 * 3 ");
  EXPECT_EQ(model.default_batch_size, 7);
  EXPECT_EQ(model.default_rate({})(100), 0.25);
  EXPECT_EQ(model.image_side, 9);
  EXPECT_EQ(model.classes, 6);
}

TEST(ModelFile, ReportsEachMistakeWithItsLine) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"", "1", "Add the line 'dense classes'"},
      {"relu; conv 8 3", "2", "Add the line 'dense classes'"},
      {"flatten", "1", "needs weights"},
      {"dense 1", "1", "two or more classes"},
      {"relu; cnov 8 3", "2", "Did you mean conv?"},
      {"block unused; rleu; end; dense 2", "2", "Did you mean relu?"},
      {"conv 8 3 strides=2", "1", "Did you mean stride?"},
      {"conv 8", "1", "needs a value for kernel"},
      {"conv 8 3 kernel=3", "1", "kernel twice"},
      {"relu 6", "1", "no place for '6'"},
      {"conv 8 3 stride=", "1", "is no argument"},
      {"conv 0 3", "1", "channels must be a whole number from 1"},
      {"conv 8, 3", "1", "not '8,'"},
      {"conv 99999999999999999999 3", "1", "whole number"},
      {"conv 8 3x3x3", "1", "as in 1x7"},
      {"conv 8 3 padding=full", "1", "same or valid or fixed"},
      {"conv 7/2 3", "1", "7 does not divide by 2"},
      {"conv 2*width 3", "1", "'width' is neither"},
      {"conv 2147483648*2147483648*4 3", "1", "is over"},
      {"dropout 0.5", "1", "by name, as in keep="},
      {"dropout keep=0,5", "1", "with a point"},
      {"dropout keep=nan", "1", "keep must be"},
      {"max_pool 2x3", "1", "square"},
      {"max_pool 8; max_pool 3", "2", "2x2 images of 3 channels"},
      {"dense 8; conv 8 3", "2", "needs images, but gets 8 features"},
      {"add; branch; branch; conv 8 3; end", "3", "images of 8 channels, but the first in 16x16 images of 3"},
      {"concat; branch; branch; max_pool 2; end", "3", "agree in their sides"},
      {"concat; branch; flatten; branch; end", "4", "agree in their sides"},
      {"add; relu; branch; branch; end", "1", "two or more branches"},
      {"add; branch; end", "1", "two or more branches"},
      {"relu; branch", "2", "directly inside"},
      {"relu; end", "2", "has no add"},
      {"relu; repeat 2; relu", "2", "lacks its 'end'"},
      {"block", "1", "lacks its 'end'"},
      {"block; end", "1", "needs a name"},
      {"block relu; end", "1", "has a meaning already"},
      {"block a 3; end", "1", "'3' is no name"},
      {"block a n n; end", "1", "twice"},
      {"block a; a; end", "2", "defined above"},
      {"repeat 2; block a; end; end", "2", "inside a group"},
      {"block a n; conv n 3; end; a 8; a -1", "2", "in a, used on line 5"},
      {"batch_size 8; batch_size 9", "2", "set twice"},
      {"image_side 100000", "1", "from 1 to 8192"},
      {"repeat 4000; relu; relu; end", "2", "4000 layers"},
      {"repeat 4000; repeat 4000; repeat 4000; end; end; end", "3", "Repeat less"},
      {"repeat 99; concat; branch; branch; end; end", "2", "Make it smaller"},
      {"image_side 8192; dense 1000000", "2", "weights"},
  };
  for (const auto& [text, line, message] : cases) {
    EXPECT_THAT(verdict_on(text), testing::AllOf(StartsWith("net:" + line + ": "), HasSubstr(message)))
        << text;
  }
}

TEST(ModelFile, LimitsNestingAndBatches) {
  std::string groups;
  std::string blocks = "block b0; end";
  for (int level = 1; level < 200; ++level) {
    groups += "repeat 1;";
    blocks += formatted("; block b{}; b{}; end", level, level - 1);
  }
  EXPECT_THAT(verdict_on(groups), HasSubstr("64 deep"));
  EXPECT_THAT(verdict_on(blocks + "; b199"), HasSubstr("64 deep"));
  EXPECT_THROW(step_of(model_of("conv 1000000 1; dense 2"), {.batch_size = 1 << 30}), UsageError);
}

TEST(ModelFile, KeepsToTheSideOfADataSetThatCannotBeResized) {
  const ModelFileContext cifar{.dataset = "cifar10", .classes = 11, .image_side = 32, .side_is_fixed = true};
  EXPECT_EQ(parse_model_file("net", split("image_side 32; dense classes", ';'), cifar).classes, 11);
  EXPECT_THROW(parse_model_file("net", split("image_side 33; dense classes", ';'), cifar), UsageError);
}

TEST(ModelFile, ComesFromAnyEditor) {
  const TemporaryFolder folder;
  folder.write("net", "\xEF\xBB\xBF# windows\r\ndense 3\r\n");
  EXPECT_EQ(read_model_file(folder.path() / "net", kContext).classes, 3);
  EXPECT_THROW(read_model_file(folder.path(), kContext), UsageError);
}

TEST(ModelFile, DamageToTheExampleIsRefusedOrBuilds) {
  const std::string example = read_file_if_present(CNNBENCH_EXAMPLE_MODEL).value();
  const std::vector<std::string> scraps = {"",     ";", " ", "=",    "*",       "/",    "0",
                                           "9999", "x", "#", "end;", "branch;", "\xFF", "-"};
  Random random(3);
  int accepted = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text = join(split(example, '\n'), ";");
    for (int64_t edits = trial == 0 ? 0 : 1 + random.below(3); edits > 0; --edits) {
      text.replace(random.below(std::ssize(text)), random.below(8), scraps[random.below(std::ssize(scraps))]);
    }
    const std::string verdict = verdict_on(text);
    if (verdict == "accepted") {
      ++accepted;
      step_of(model_of(text)).graph.verify();
    } else {
      ASSERT_GT(trial, 0) << verdict;
      ASSERT_THAT(verdict, testing::ContainsRegex("^net:[0-9]+: "));
    }
  }
  EXPECT_GT(accepted, 50);
}

std::string random_layers(Random& random, int depth) {
  const std::vector<std::string> lines = {"conv 5 3",
                                          "conv 16 1 bias=false",
                                          "conv 16 2x3 2 fixed",
                                          "conv 3 5",
                                          "depthwise_conv 3",
                                          "depthwise_conv 4 3",
                                          "batch_norm",
                                          "relu",
                                          "relu6",
                                          "max_pool 3 1 same",
                                          "average_pool 2",
                                          "average_pool 3 1 fixed",
                                          "local_response_norm alpha=0.1",
                                          "dropout keep=0.7",
                                          "drop_path keep=0.7",
                                          "dense 6",
                                          "flatten",
                                          "spatial_mean"};
  std::string text;
  for (int64_t count = random.below(4); count > 0; --count) {
    if (depth < 2 && random.below(3) == 0) {
      text += random.below(2) == 0 ? "add;" : "concat;";
      for (int64_t branches = 2 + random.below(2); branches > 0; --branches) {
        text += "branch;" + random_layers(random, depth + 1);
      }
      text += "end;";
    } else {
      text += lines[random.below(std::ssize(lines))] + ";";
    }
  }
  return text;
}

// Users' networks put layers together in ways that no built-in model does.
TEST(ModelFile, RandomNetworksAgreeWithTheReferenceEngine) {
  Random random(11);
  for (int tested = 0; tested < 150;) {
    std::string text = "image_side 6; conv 3 1;" + random_layers(random, 0);
    text += random_layers(random, 0) + "dense 4";
    if (verdict_on(text) != "accepted") {
      continue;
    }
    const training::StepConfig config{.batch_size = 5, .forward_only = ++tested % 4 == 0};
    const Trained expected = train(model_of(text), config, &engines::kReferenceEngine, 1, 1);
    const Trained actual = train(model_of(text), config, &engines::kCpuEngine, 1, 1);
    EXPECT_LT(relative_error(actual.logits, expected.logits), 1e-3) << text;
    EXPECT_LT(relative_error(actual.first_change, expected.first_change), 1e-2) << text;
  }
}

}  // namespace
}  // namespace cnnbench::models
