#include "training/task.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "base/arithmetic.h"
#include "base/random.h"
#include "input/file_input.h"

namespace cnnbench::training {
namespace {

// It counts, since searching would not vectorize.
bool is_finite_row(std::span<const float> row) {
  size_t finite = 0;
  for (const float value : row) {
    finite += std::abs(value) <= std::numeric_limits<float>::max() ? 1 : 0;
  }
  return finite == row.size();
}

Scores score_logits(std::span<const float> logits, const input::Batch& batch, int64_t example) {
  const int32_t label = batch.values<int32_t>(input::kLabelsFeed)[example];
  const float own = logits[label];
  size_t above = 0;
  size_t equal = 0;
  for (const float logit : logits) {
    above += logit > own ? 1 : 0;
    equal += logit == own ? 1 : 0;
  }
  if (equal == logits.size()) {
    return {.dead_examples = 1};
  }
  const size_t rank = above + (equal > 1 ? std::ranges::count(logits.first(label), own) : 0);
  return {.sums = {rank < 1 ? 1.0 : 0.0, rank < 5 ? 1.0 : 0.0}};
}

const graph::Node& producer_of(const graph::Graph& graph, graph::Value value) {
  const graph::Node& node = graph.nodes().at(graph::Uses(graph).producer(value).value());
  return node.composite && node.composite->outputs == node.outputs ? *node.composite : node;
}

// Reshapes change no value, so they may follow a network's last function.
const graph::Node& last_function(const graph::Graph& graph, graph::Value output) {
  const graph::Node* node = &producer_of(graph, output);
  while (node->is<graph::Reshape>() && graph::Uses(graph).producer(node->inputs[0])) {
    node = &producer_of(graph, node->inputs[0]);
  }
  return *node;
}

// Scores the pixels of one example, or every `stride`th each way.
struct PixelScorer {
  input::ImageSize size;
  int64_t classes = 0;
  int64_t stride = 1;
  float threshold = 0;

  Scores operator()(std::span<const float> row, const input::Batch& batch, int64_t example) const {
    const std::span<const int32_t> labels =
        batch.values<int32_t>(input::kLabelsFeed).subspan(example * size.area(), size.area());
    const int64_t step = std::ssize(row) == size.area() * classes ? 1 : stride;
    if (classes > 1 && std::ranges::adjacent_find(row, std::not_equal_to<>()) == row.end()) {
      return {.dead_examples = 1,
              .pixels = (size.area() - std::ranges::count(labels, input::kIgnoredLabel)) / (step * step)};
    }
    Scores scores;
    const float* logits = row.data();
    for (int64_t y = 0; y < size.height; y += step) {
      for (int64_t x = 0; x < size.width; x += step, logits += classes) {
        if (const int32_t label = labels[y * size.width + x]; label != input::kIgnoredLabel) {
          ++scores.pixels;
          scores.sums[0] += best_class(logits) == label ? 1 : 0;
        }
      }
    }
    return scores;
  }

  int64_t best_class(const float* logits) const {
    if (classes == 1) {
      return *logits > threshold ? 1 : 0;
    }
    return std::max_element(logits, logits + classes) - logits;
  }
};

}  // namespace

void Scores::add(const Scores& more) {
  examples += more.examples;
  std::ranges::transform(sums, more.sums, sums.begin(), std::plus<>());
  finite = finite && more.finite;
  dead_examples += more.dead_examples;
  pixels += more.pixels;
  lowest_hash = std::min(lowest_hash, more.lowest_hash);
  highest_hash = std::max(highest_hash, more.highest_hash);
}

std::vector<NamedMetric> Scores::means(std::span<const MetricName> metrics) const {
  const auto count = static_cast<double>(pixels > 0 ? pixels : examples);
  std::vector<NamedMetric> values;
  for (const MetricName& name : metrics) {
    values.push_back({.name = name, .value = sums.at(values.size()) / count});
  }
  return values;
}

Scores Scorer::score(std::span<const float> output, const input::Batch& batch) const {
  const size_t width = output.size() / batch.examples;
  Scores all;
  for (int64_t example = 0; example < batch.examples - batch.padding; ++example) {
    const std::span<const float> row = output.subspan(example * width, width);
    const bool finite = is_finite_row(row);
    Scores one = finite ? score_example(row, batch, example) : Scores();
    one.examples = 1;
    one.finite = finite;
    one.lowest_hash = one.highest_hash =
        std::hash<std::string_view>()({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
    all.add(one);
  }
  return all;
}

StepResult combine(std::span<const StepResult> parts) {
  StepResult total;
  for (const StepResult& part : parts) {
    total.loss += part.loss / static_cast<float>(parts.size());
    total.scores.add(part.scores);
    total.skipped_update |= part.skipped_update;
  }
  return total;
}

std::vector<input::Feed> Task::feeds(int64_t examples) const {
  std::vector<input::Feed> all = inputs(examples);
  std::ranges::move(targets(examples), std::back_inserter(all));
  return all;
}

input::InputChoice Task::choose_input(const input::InputConfig& config, uint64_t seed,
                                      input::Split split) const {
  const input::WorkerShare share = config.share;
  if (share.index > 0) {
    seed = Random(seed).fork("worker").fork(share.index).bits();
  }
  switch (config.kind) {
    case input::InputKind::kFiles:
      return files(config, seed, split);
    case input::InputKind::kReplayed:
      return {.bytes_needed =
                  [=, this](int64_t examples) { return input::total_bytes(feeds(examples * share.count)); },
              .open =
                  [=, this, path = config.path](int64_t examples) {
                    return input::make_replay_source(feeds(examples * share.count), path, share);
                  }};
    case input::InputKind::kSynthetic:
      break;
  }
  return {
      .bytes_needed = [this](int64_t examples) { return input::total_bytes(feeds(examples)); },
      .open = [=, this](int64_t examples) { return input::make_synthetic_source(feeds(examples), seed); }};
}

Classification::Classification(models::Model model, int64_t classes)
    : model_(std::move(model)), classes_(classes) {
  if (classes_ == 1) {
    graph::Graph graph;
    const graph::Value output = trial_output(graph);
    const auto* last = std::get_if<graph::Unary>(&last_function(graph, output).op);
    ends_in_sigmoid_ = last != nullptr && last->function == graph::UnaryFunction(graph::Sigmoid{});
  }
}

// The synthetic images of tf_cnn_benchmarks' models are not normalized, and no label is their last class.
std::vector<input::Feed> Classification::inputs(int64_t examples) const {
  return {{.name = "images",
           .type = {model_.input_shape(examples)},
           .is_images = true,
           .noise = model_.follows_torchvision ? input::Feed::Noise()
                                               : input::Feed::Noise{.mean = 127, .deviation = 60}}};
}

std::vector<input::Feed> Classification::targets(int64_t examples) const {
  return {{.name = "labels",
           .type = {Shape{examples}, ElementType::kInt32},
           .ids = std::max<int64_t>(classes_, 2),
           .noise = {.ids = model_.follows_torchvision ? 0 : classes_ - 1}}};
}

graph::Value Classification::network(graph::Builder& builder, std::span<const graph::Value> inputs) const {
  const graph::Value features = model_.features(builder, inputs[0]);
  return model_.features_are_logits ? features : builder.dense_linear(features, {.features = classes_});
}

graph::Value Classification::loss(graph::Graph& graph, graph::Value output,
                                  std::span<const graph::Value> targets, float label_smoothing) const {
  graph::Value logits = output;
  if (model_.ends_in_softmax || ends_in_sigmoid_) {
    logits = last_function(graph, output).inputs[0];
    if (const Shape shape = graph.shape(output); graph.shape(logits) != shape) {
      logits = graph.add(graph::Reshape{shape}, {logits});
    }
  }
  if (classes_ == 1) {  // the softmax of (0, x) is the sigmoid of x, so this gives the binary cross-entropy
    const graph::Value zeros = (graph::Expr(graph, logits) * 0.0F).value();
    logits = graph.add(graph::Concat{}, {zeros, logits});
  }
  return graph.add(graph::SoftmaxCrossEntropy{.smoothing = label_smoothing}, {logits, targets[0]});
}

Scorer Classification::scorer() const {
  const auto score_one_logit = [threshold = threshold()](std::span<const float> logit,
                                                         const input::Batch& batch, int64_t example) {
    const bool is_right =
        (logit[0] > threshold ? 1 : 0) == batch.values<int32_t>(input::kLabelsFeed)[example];
    return Scores{.sums = {is_right ? 1.0 : 0.0, 1.0}};
  };
  return {.metrics = {{.key = "top_1", .column = "top_1_accuracy", .title = "Accuracy @ 1"},
                      {.key = "top_5", .column = "top_5_accuracy", .title = "Accuracy @ 5"}},
          .score_example = classes_ == 1 ? decltype(Scorer::score_example)(score_one_logit) : score_logits};
}

input::InputChoice Classification::files(const input::InputConfig& config, uint64_t seed,
                                         input::Split split) const {
  const input::FileInput input(config.files(split), split, config, seed);
  return {.bytes_needed = [=, this](int64_t examples) { return input.bytes_needed(batch_shape(examples)); },
          .open = [=, this](int64_t examples) { return input.open(batch_shape(examples)); }};
}

input::BatchShape Classification::batch_shape(int64_t examples) const {
  return {.examples = examples,
          .side = model_.image_side,
          .classes = classes_,
          .width = model_.image_width,
          .channels = model_.image_channels};
}

graph::Value Classification::trial_output(graph::Graph& graph) const {
  const graph::Value images = graph.add_input({model_.input_shape(1)});
  graph::Builder builder(graph, {.training = false});
  return Classification::network(builder, std::span(&images, 1));
}

Segmentation::Segmentation(models::Model model, int64_t classes) : Classification(std::move(model), classes) {
  constexpr int64_t kMostSampledPixels = 1024;  // of each example
  graph::Graph graph;
  const graph::Value output = trial_output(graph);
  size_ = {.width = graph.shape(output)[2], .height = graph.shape(output)[1]};
  while (divide_up(size_.height, stride_) * divide_up(size_.width, stride_) > kMostSampledPixels) {
    ++stride_;
  }
}

std::vector<input::Feed> Segmentation::targets(int64_t examples) const {
  std::vector<input::Feed> feeds = Classification::targets(examples);
  feeds[0].type.shape = {examples, size_.height, size_.width};
  feeds[0].may_ignore = true;
  feeds[0].noise = {.keeps_ids = true};
  return feeds;
}

Scorer Segmentation::scorer() const {
  return {.metrics = {{.key = "pixel_accuracy", .column = "pixel_accuracy", .title = "Pixel accuracy"}},
          .score_example =
              PixelScorer{.size = size_, .classes = classes(), .stride = stride_, .threshold = threshold()}};
}

graph::Value Segmentation::sample(graph::Graph& graph, graph::Value output) const {
  if (stride_ == 1) {
    return output;
  }
  const graph::Window grid = graph::make_window(graph.shape(output), 1, stride_, graph::Padding::kValid);
  return graph.add(graph::AveragePool{grid}, {output});
}

input::BatchShape Segmentation::batch_shape(int64_t examples) const {
  input::BatchShape shape = Classification::batch_shape(examples);
  shape.mask = size_;
  return shape;
}

std::shared_ptr<const Classification> make_task(const models::Model& model, int64_t classes) {
  if (model.labels_pixels) {
    return std::make_shared<const Segmentation>(model, classes);
  }
  return std::make_shared<const Classification>(model, classes);
}

}  // namespace cnnbench::training
