#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/random.h"
#include "engines/registry.h"
#include "graph/builder.h"
#include "training/trainer.h"

namespace cnnbench {

inline Model small_model(int64_t channels = 16) {
  return {.image_side = 8, .features = [channels](Builder& b, Value x) {
            x = b.relu(b.conv_norm(x, {.channels = channels, .kernel = 3}, {.gamma = true}));
            return b.flatten(b.relu(b.add(x, b.conv_norm(x, {.channels = channels, .kernel = 3}, {}))));
          }};
}

inline constexpr StepConfig kMomentum{
    .batch_size = 4, .classes = 5, .optimizer = {.kind = OptimizerKind::kMomentum, .weight_decay = 0.01F}};

// A trainer with an engine of its own, and one batch.
struct Rig {
  explicit Rig(const Model& model, const StepConfig& config, RateSchedule rate = constant_rate(0.01),
               int threads = 2)
      : pool(threads),
        engine(make_engine({}, pool)),
        trainer(*engine, build_step_graph(model, config), std::move(rate)),
        images(config.batch_size * model.image_side * model.image_side * 3) {
    Random(3).fill_truncated_normal(images, 0, 1);
    for (int32_t label = 0; label < config.batch_size; ++label) {
      labels.push_back(label);
    }
    trainer.initialize_weights(1, pool);
  }

  StepResult step() {
    return trainer.step([&] { return Batch{.images = images, .labels = labels, .images_changed = false}; });
  }

  ThreadPool pool;
  std::unique_ptr<Engine> engine;
  Trainer trainer;
  std::vector<float> images;
  std::vector<int32_t> labels;
};

}  // namespace cnnbench
