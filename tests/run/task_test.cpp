// A task that has nothing to do with images, defined wholly here, goes through the same entry as the command
// line.

#include <gmock/gmock.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/random.h"
#include "formats/safetensors.h"
#include "run/benchmark.h"
#include "support/events.h"
#include "support/temporary_folder.h"

namespace cnnbench::run {
namespace {

using testing::HasSubstr;

constexpr int64_t kUsers = 6;
constexpr int64_t kItems = 9;

// A user likes an item if both ids are even or both are odd, which neither id tells alone.
class Ratings : public input::BatchSource {
 public:
  Ratings(int64_t examples, uint64_t seed)
      : random_(seed), users_(examples), items_(examples), likes_(examples) {}

  input::Batch next() override {
    for (size_t row = 0; row < users_.size(); ++row) {
      users_[row] = static_cast<int32_t>(random_.below(kUsers));
      items_[row] = static_cast<int32_t>(random_.below(kItems));
      likes_[row] = users_[row] % 2 == items_[row] % 2 ? 1 : -1;
    }
    return {.feeds = {{.bytes = std::as_bytes(std::span(users_))},
                      {.bytes = std::as_bytes(std::span(items_))},
                      {.bytes = std::as_bytes(std::span(likes_))}},
            .examples = std::ssize(users_)};
  }

 private:
  Random random_;
  std::vector<int32_t> users_;
  std::vector<int32_t> items_;
  std::vector<float> likes_;
};

class Recommendation : public training::Task {
 public:
  std::vector<input::Feed> inputs(int64_t examples) const override {
    const TensorType ids{Shape{examples}, ElementType::kInt32};
    return {{.name = "users", .type = ids, .ids = kUsers}, {.name = "items", .type = ids, .ids = kItems}};
  }

  std::vector<input::Feed> targets(int64_t examples) const override {
    return {{.name = "likes", .type = {Shape{examples, 1}}}};
  }

  graph::Value network(graph::Builder& b, std::span<const graph::Value> inputs) const override {
    const graph::Value user = b.embedding(inputs[0], {.rows = kUsers, .features = 4, .name = "users"});
    const graph::Value item = b.embedding(inputs[1], {.rows = kItems, .features = 4, .name = "items"});
    const graph::Value product = b.apply(graph::Binary{graph::Arithmetic::kMultiply}, {user, item});
    return b.apply(graph::Reduce{.kind = graph::Reduce::Kind::kSum, .axes = {1}}, {product});
  }

  graph::Value loss(graph::Graph& graph, graph::Value output, std::span<const graph::Value> targets,
                    float /*label_smoothing*/) const override {
    const graph::Value error = graph.add(graph::Binary{graph::Arithmetic::kSubtract}, {output, targets[0]});
    const graph::Value mean =
        graph.add(graph::Reduce{.kind = graph::Reduce::Kind::kMeanSquare, .axes = {0, 1}}, {error});
    return graph.add(graph::Reshape{Shape{}}, {mean});
  }

  training::Scorer scorer() const override {
    return {.metrics = {{.key = "hit_rate", .column = "hit_rate", .title = "Hit rate"}},
            .score_example = [](std::span<const float> row, const input::Batch& batch, int64_t example) {
              return training::Scores{.sums = {row[0] * batch.values<float>(2)[example] > 0 ? 1.0 : 0.0}};
            }};
  }

  input::InputChoice files(const input::InputConfig& /*config*/, uint64_t seed,
                           input::Split split) const override {
    seed += split == input::Split::kValidation ? 1 : 0;
    return {.bytes_needed = [this](int64_t examples) { return input::total_bytes(feeds(examples)); },
            .open = [=](int64_t examples) { return std::make_unique<Ratings>(examples, seed); }};
  }
};

class ToyTask : public testing::Test {
 protected:
  RunConfig config_of(measure::Mode mode, input::InputKind input, int64_t steps) const {
    return {.setup = {.input = input,
                      .mode = mode,
                      .batch_size = 16,
                      .global_batch_size = 32,
                      .timed_steps = steps,
                      .training_examples = 1000,
                      .loss_type = "total_loss"},
            .task = std::make_shared<Recommendation>(),
            .step = {.batch_size = 16, .optimizer = {.kind = graph::OptimizerKind::kAdam, .epsilon = 1e-8F}},
            .rate = graph::constant_rate(0.03),
            .input =
                [&] {
                  input::InputConfig config;
                  config.kind = input;
                  config.path = path("batch");
                  return config;
                }(),
            .replicas = 2,
            .update = {.kind = training::UpdateRule::Kind::kMean},
            .evaluation = {.length = {.steps = 4}, .is_due = [](int64_t step) { return step == 1; }},
            .display = {.every = 50, .accuracy = true},
            .outputs = {.result = path("result.json")}};
  }

  // Returns the result file.
  nlohmann::json run(const RunConfig& config) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(std::fopen(path("log").c_str(), "w"),
                                                              std::fclose);
    EXPECT_FALSE(run_benchmark(config, report::Console(log.get(), log.get())).failed);
    printed_ = read_file_if_present(path("log")).value();
    return nlohmann::json::parse(read_file_if_present(path("result.json")).value());
  }

  std::filesystem::path path(const char* name) const { return folder_.path() / name; }

  TemporaryFolder folder_;
  std::string printed_;
};

TEST_F(ToyTask, LearnsIsEvaluatedAndReportsItsOwnMetric) {
  RunConfig training = config_of(measure::Mode::kTrainingAndEvaluation, input::InputKind::kFiles, 100);
  training.watch.checkpoints.train_dir = path("train");
  training.watch.summaries = {.folder = path("train"), .verbosity = 3, .period_steps = 50};
  const nlohmann::json trained = run(training);
  EXPECT_LT(trained["evaluations"].at(0).at("hit_rate"), 0.8);
  EXPECT_EQ(trained["accuracy"], (nlohmann::json{{"hit_rate", 1.0}, {"examples", 128}}));
  EXPECT_LT(trained["steps"]["loss"].back(), 0.05);
  EXPECT_THAT(printed_, HasSubstr("Step\tImg/sec\ttotal_loss\thit_rate\n"));
  EXPECT_THAT(printed_, HasSubstr("\nHit rate = 1.0000 [128 examples]\n"));
  EXPECT_TRUE(read_events(path("train")).contains("hit_rate"));

  RunConfig evaluation = config_of(measure::Mode::kEvaluation, input::InputKind::kFiles, 4);
  evaluation.watch.checkpoints.train_dir = path("train");
  EXPECT_EQ(run(evaluation)["accuracy"], trained["accuracy"]);
}

TEST_F(ToyTask, SavesASyntheticBatchByTheNamesOfItsFeedsAndReplaysIt) {
  RunConfig synthetic = config_of(measure::Mode::kTraining, input::InputKind::kSynthetic, 1);
  synthetic.outputs.batch = path("batch");
  const nlohmann::json loss = run(synthetic)["steps"]["loss"];
  const formats::SafetensorsReader saved(path("batch"));
  EXPECT_THAT(saved.names(), testing::ElementsAre("items", "likes", "logits", "users"));
  const HostTensor users = saved.read("users", {Shape{32}, ElementType::kInt32});
  EXPECT_EQ(std::ranges::max(users.values<int32_t>()), kUsers - 1);

  EXPECT_EQ(run(config_of(measure::Mode::kTraining, input::InputKind::kReplayed, 1))["steps"]["loss"], loss);
}

}  // namespace
}  // namespace cnnbench::run
