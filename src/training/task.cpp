#include "training/task.h"

#include <algorithm>
#include <cmath>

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

}  // namespace

void Scores::add(const Scores& more) {
  examples += more.examples;
  std::ranges::transform(sums, more.sums, sums.begin(), std::plus<>());
  finite = finite && more.finite;
  dead_examples += more.dead_examples;
  lowest_hash = std::min(lowest_hash, more.lowest_hash);
  highest_hash = std::max(highest_hash, more.highest_hash);
}

std::vector<NamedMetric> Scores::means(std::span<const MetricName> metrics) const {
  std::vector<NamedMetric> values;
  for (const MetricName& name : metrics) {
    values.push_back({.name = name, .value = sums.at(values.size()) / static_cast<double>(examples)});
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

// As in tf_cnn_benchmarks, synthetic images are not normalized, and no synthetic label is the last class.
std::vector<input::Feed> Classification::inputs(int64_t examples) const {
  return {{.name = "images",
           .type = {model_.input_shape(examples)},
           .is_images = true,
           .noise = {.mean = 127, .deviation = 60}}};
}

std::vector<input::Feed> Classification::targets(int64_t examples) const {
  return {{.name = "labels",
           .type = {Shape{examples}, ElementType::kInt32},
           .ids = classes_,
           .noise = {.ids = classes_ - 1}}};
}

graph::Value Classification::network(graph::Builder& builder, std::span<const graph::Value> inputs) const {
  const graph::Value features = model_.features(builder, inputs[0]);
  return model_.features_are_logits ? features : builder.dense_linear(features, {.features = classes_});
}

graph::Value Classification::loss(graph::Graph& graph, graph::Value output,
                                  std::span<const graph::Value> targets) const {
  return graph.add(graph::SoftmaxCrossEntropy{}, {output, targets[0]});
}

Scorer Classification::scorer() const {
  return {.metrics = {{.key = "top_1", .column = "top_1_accuracy", .title = "Accuracy @ 1"},
                      {.key = "top_5", .column = "top_5_accuracy", .title = "Accuracy @ 5"}},
          .score_example = score_logits};
}

input::InputChoice Classification::files(const input::InputConfig& config, uint64_t seed,
                                         input::Split split) const {
  const input::FileInput input(config.files(split), split, config, seed);
  const auto shape = [this](int64_t examples) {
    return input::BatchShape{.examples = examples, .side = model_.image_side, .classes = classes_};
  };
  return {.bytes_needed = [=](int64_t examples) { return input.bytes_needed(shape(examples)); },
          .open = [=](int64_t examples) { return input.open(shape(examples)); }};
}

}  // namespace cnnbench::training
