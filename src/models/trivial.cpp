#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench {
namespace {

// Next to no arithmetic, so that a run measures everything but the network.
Value trivial(Builder& b, Value images) { return b.dense_relu(b.dense_relu(b.flatten(images), 1), 4096); }

Model trivial_model(const char* dataset, int64_t image_side) {
  return {.name = "trivial",
          .dataset = dataset,
          .image_side = image_side,
          .default_batch_size = 32,
          .features = trivial,
          .default_rate = [](const RateContext& /*context*/) { return constant_rate(0.005); }};
}

}  // namespace

std::vector<Model> trivial_models() { return {trivial_model("imagenet", 227), trivial_model("cifar10", 32)}; }

}  // namespace cnnbench
