#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/random.h"
#include "engines/registry.h"
#include "graph/builder.h"
#include "training/replica.h"
#include "training/weights.h"

namespace cnnbench::training {

inline models::Model small_model(int64_t channels = 16) {
  return {.image_side = 8, .features = [channels](graph::Builder& b, graph::Value x) {
            x = b.relu(b.conv_norm(x, {.channels = channels, .kernel = 3}, {.gamma = true}));
            return b.flatten(b.relu(b.add(x, b.conv_norm(x, {.channels = channels, .kernel = 3}, {}))));
          }};
}

inline constexpr StepConfig kMomentum{
    .batch_size = 4,
    .classes = 5,
    .optimizer = {.kind = graph::OptimizerKind::kMomentum, .weight_decay = 0.01F}};

inline input::Batch batch_of(std::span<const float> images, std::span<const int32_t> labels) {
  return {.feeds = {{.bytes = std::as_bytes(images)}, {.bytes = std::as_bytes(labels)}},
          .examples = std::ssize(labels)};
}

// A replica with an engine of its own, and one batch.
struct Rig {
  explicit Rig(const models::Model& model, const StepConfig& config,
               graph::RateSchedule rate = graph::constant_rate(0.01), int threads = 2,
               const Peers& peers = {})
      : pool(threads),
        engine(engines::make_engine({}, pool)),
        built(build_step_graph(model, config)),
        replica(built, *engine, drawn_weights(built.graph, 1, pool),
                {.learning_rate = std::move(rate), .peers = peers}),
        images(config.batch_size * model.image_side * model.image_side * 3) {
    Random(3).fill_truncated_normal(images, 0, 1);
    for (int32_t label = 0; label < config.batch_size; ++label) {
      labels.push_back(label);
    }
  }

  // Returns the result of the step's last batch.
  StepResult step() {
    StepResult result;
    for (int64_t micro_batch = 0; micro_batch < built.config.batches_per_step; ++micro_batch) {
      result = replica.run(batch_of(images, labels), micro_batch);
    }
    return result;
  }

  void set_weights(const engines::WeightSource& weights) {
    write_variables(built.graph, replica.program(), weights);
  }
  void load_weights(const std::filesystem::path& file) { set_weights(loaded_weights(built.graph, file)); }
  void save_weights(const std::filesystem::path& file, const std::optional<WeightsRecord>& record = {}) {
    save_variables(built.graph, replica.program(), file, record);
  }

  ThreadPool pool;
  std::unique_ptr<engines::Engine> engine;
  StepGraph built;
  Replica replica;
  std::vector<float> images;
  std::vector<int32_t> labels;
};

}  // namespace cnnbench::training
