#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench {
namespace {

// Next to no arithmetic, so that a run measures everything but the network.
Value trivial(Builder& b, Value images) {
  return b.dense_relu(b.dense_relu(b.flatten(images), {.features = 1}), {.features = 4096});
}

}  // namespace

std::vector<Model> trivial_models() {
  return {{.name = "trivial", .image_side = 227, .features = trivial},
          {.name = "trivial", .dataset = "cifar10", .image_side = 32, .features = trivial}};
}

}  // namespace cnnbench
