#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "input/image.h"
#include "input/sources.h"
#include "models/model.h"

namespace cnnbench::training {

// A metric is a mean over examples, or over their labelled pixels. It goes by a different name in each place
// that tf_cnn_benchmarks shows it.
struct MetricName {
  std::string_view key;     // in the result file: "top_1"
  std::string_view column;  // in step lines, the benchmark log and TensorBoard: "top_1_accuracy"
  std::string_view title;   // in an evaluation's line: "Accuracy @ 1"
};

struct NamedMetric {
  MetricName name;
  double value = 0;
};

// Of some examples, without padding. It has a fixed size, so that workers can exchange it as bytes.
struct Scores {
  static constexpr size_t kMostMetrics = 8;

  int64_t examples = 0;
  std::array<double, kMostMetrics> sums{};  // in the order of Scorer::metrics
  bool finite = true;                       // all of the network's outputs are
  int64_t dead_examples = 0;                // whose output could only come from a dead network
  // The range of the hashes of the examples' outputs.
  uint64_t lowest_hash = std::numeric_limits<uint64_t>::max();
  uint64_t highest_hash = 0;
  int64_t pixels = 0;  // if there are any, the sums are over these and not over the examples

  void add(const Scores& more);
  std::vector<NamedMetric> means(std::span<const MetricName> metrics) const;
  bool all_dead() const { return examples > 0 && dead_examples == examples; }
  // A network that is dead but for its last biases gives every example the same output.
  bool all_outputs_equal() const { return lowest_hash == highest_hash; }
};

struct Scorer {
  std::vector<MetricName> metrics;  // a target accuracy applies to the first
  // Sets the sums, pixels and dead_examples for one example of the batch, from its row of the network's
  // output or of Task::sample(). The row is finite.
  std::function<Scores(std::span<const float> row, const input::Batch& batch, int64_t example)> score_example;

  Scores score(std::span<const float> output, const input::Batch& batch) const;
};

struct StepResult {
  float loss = 0;  // 0 when forward only
  Scores scores;
  bool skipped_update = false;  // automatic loss scaling met an overflow
};

// Of a step's batches, on one replica or several: the mean loss and all the scores.
StepResult combine(std::span<const StepResult> parts);

// What a network is for: the feeds that it takes, the loss that trains it and the metrics that judge it.
class Task {
 public:
  virtual ~Task() = default;

  // A batch holds the network's inputs, then the targets, which only the loss and the scorer see.
  virtual std::vector<input::Feed> inputs(int64_t examples) const = 0;
  virtual std::vector<input::Feed> targets(int64_t examples) const = 0;
  // Returns the network's output, whose axis 0 counts the examples.
  virtual graph::Value network(graph::Builder& builder, std::span<const graph::Value> inputs) const = 0;
  // Returns a scalar: the mean over the batch, without weight decay.
  virtual graph::Value loss(graph::Graph& graph, graph::Value output, std::span<const graph::Value> targets,
                            float label_smoothing) const = 0;
  virtual Scorer scorer() const = 0;
  // The part of the output that a timed step scores, where all of it would take too long. An evaluation
  // scores all.
  virtual graph::Value sample(graph::Graph& /*graph*/, graph::Value output) const { return output; }
  // Null unless the network comes from an ONNX file.
  virtual std::shared_ptr<const models::ImportFacts> imported() const { return nullptr; }
  // One split of its data set. Throws a RunError if there is none at config.path.
  virtual input::InputChoice files(const input::InputConfig& config, uint64_t seed,
                                   input::Split split) const = 0;

  std::vector<input::Feed> feeds(int64_t examples) const;
  // The task must outlive the choice. Synthetic and replayed input is the same for both splits, and never
  // ends a pass.
  input::InputChoice choose_input(const input::InputConfig& config, uint64_t seed, input::Split split) const;
};

// Gives each image one of `classes` labels. A single output is the logit of label 1 against label 0.
class Classification : public Task {
 public:
  Classification(models::Model model, int64_t classes);

  std::vector<input::Feed> inputs(int64_t examples) const override;
  std::vector<input::Feed> targets(int64_t examples) const override;
  graph::Value network(graph::Builder& builder, std::span<const graph::Value> inputs) const override;
  graph::Value loss(graph::Graph& graph, graph::Value output, std::span<const graph::Value> targets,
                    float label_smoothing) const override;
  // Top-1 and top-5 accuracy. Of equal logits the lower class comes first, as with argmax. A row with a
  // non-finite logit, or with one value for all classes, is a miss.
  Scorer scorer() const override;
  input::InputChoice files(const input::InputConfig& config, uint64_t seed,
                           input::Split split) const override;
  std::shared_ptr<const models::ImportFacts> imported() const override { return model_.imported; }

  // Of the batches that real data has to supply.
  virtual input::BatchShape batch_shape(int64_t examples) const;

 protected:
  // For one example. It leaves the network in `graph`.
  graph::Value trial_output(graph::Graph& graph) const;
  int64_t classes() const { return classes_; }
  // Above this, a single output means label 1.
  float threshold() const { return ends_in_sigmoid_ ? 0.5F : 0; }

 private:
  models::Model model_;
  int64_t classes_;
  bool ends_in_sigmoid_ = false;  // of a single output
};

// Gives each pixel of the output, [N, H, W, classes], a label.
class Segmentation final : public Classification {
 public:
  Segmentation(models::Model model, int64_t classes);

  std::vector<input::Feed> targets(int64_t examples) const override;
  // The share of the labelled pixels whose largest logit is their label's.
  Scorer scorer() const override;
  graph::Value sample(graph::Graph& graph, graph::Value output) const override;
  input::BatchShape batch_shape(int64_t examples) const override;

 private:
  input::ImageSize size_;  // of the output
  int64_t stride_ = 1;     // between the sample's pixels
};

// The one of these two that suits the model.
std::shared_ptr<const Classification> make_task(const models::Model& model, int64_t classes);

}  // namespace cnnbench::training
