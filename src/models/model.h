#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "graph/rate_schedule.h"
#include "graph/value.h"

namespace cnnbench {

class Builder;

// What a model's own learning-rate rule may depend on.
struct RateContext {
  int64_t global_batch = 0;
  int64_t training_examples = 0;  // in one epoch
  // Replicas whose gradients are summed, not averaged, under --variable_update=replicated; otherwise 1.
  int summed_replicas = 1;
  std::optional<double> resnet_base_rate;  // per 256 examples
};

struct Model {
  std::string name;
  std::string dataset;
  int64_t image_side = 0;
  int64_t default_batch_size = 0;
  // From NHWC images to [N, features]. The linear logits layer, which every model has, is added later.
  std::function<Value(Builder&, Value images)> features;
  std::function<RateSchedule(const RateContext&)> default_rate;
};

}  // namespace cnnbench
