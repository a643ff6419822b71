#include <algorithm>

#include "graph/builder.h"
#include "models/families.h"

// The trivial network, and the early ones: a stack of convolutions with biases, then dense layers.

namespace cnnbench::models {
namespace {

// Next to no arithmetic, so that a run measures everything but the network.
Value trivial(Builder& b, Value images) {
  return b.dense_relu(b.dense_relu(b.flatten(images), {.features = 1}), {.features = 4096});
}

constexpr PoolOptions kHalve{.kernel = 2, .stride = 2};
constexpr PoolOptions kOverlapping{.kernel = 3, .stride = 2};

Value conv_relu(Builder& b, Value x, const ConvOptions& options) { return b.relu(b.conv_bias(x, options)); }

Value dropout_head(Builder& b, Value x, int64_t first_width) {
  x = b.dropout(b.dense_relu(b.flatten(x), {.features = first_width}), 0.5F);
  return b.dropout(b.dense_relu(x, {.features = 4096}), 0.5F);
}

// After LeCun et al. 1998, widened as in TensorFlow's MNIST tutorial.
Value lenet(Builder& b, Value x) {
  for (const int64_t channels : {32, 64}) {
    x = b.max_pool(conv_relu(b, x, {.channels = channels, .kernel = 5}), kHalve);
  }
  return b.dense_relu(b.flatten(x), {.features = 512});
}

// Krizhevsky 2014, "One weird trick for parallelizing convolutional neural networks": one tower, and no LRN.
Value alexnet(Builder& b, Value x) {
  x = conv_relu(b, x, {.channels = 64, .kernel = 11, .stride = 4, .padding = Padding::kValid});
  x = b.max_pool(x, kOverlapping);
  x = b.max_pool(conv_relu(b, x, {.channels = 192, .kernel = 5}), kOverlapping);
  for (const int64_t channels : {384, 384, 256}) {
    x = conv_relu(b, x, {.channels = channels, .kernel = 3});
  }
  return dropout_head(b, b.max_pool(x, kOverlapping), 4096);
}

// The network of TensorFlow's CIFAR-10 tutorial.
Value cifar_alexnet(Builder& b, Value x) {
  constexpr PoolOptions kPool{.kernel = 3, .stride = 2, .padding = Padding::kSame};
  constexpr LocalResponseNorm kNorm{.radius = 4, .alpha = 0.001F / 9};
  x = conv_relu(b, x, {.channels = 64, .kernel = 5, .initial_deviation = 0.05});
  x = b.local_response_norm(b.max_pool(x, kPool), kNorm);
  x = conv_relu(b, x, {.channels = 64, .kernel = 5, .initial_deviation = 0.05, .initial_bias = 0.1F});
  x = b.flatten(b.max_pool(b.local_response_norm(x, kNorm), kPool));
  for (const int64_t features : {384, 192}) {
    x = b.dense_relu(x, {.features = features, .initial_deviation = 0.04, .initial_bias = 0.1F});
  }
  return x;
}

RateSchedule cifar_alexnet_rate(const RateContext& context) {
  const int64_t hundred_epochs = 100 * context.training_examples / context.global_batch;
  return staircase_rate(0.1, 0.1, std::max<int64_t>(hundred_epochs, 1), 0);
}

// Sermanet et al. 2013, the "fast" model.
Value overfeat(Builder& b, Value x) {
  x = conv_relu(b, x, {.channels = 96, .kernel = 11, .stride = 4, .padding = Padding::kValid});
  x = conv_relu(b, b.max_pool(x, kHalve), {.channels = 256, .kernel = 5, .padding = Padding::kValid});
  x = b.max_pool(x, kHalve);
  for (const int64_t channels : {512, 1024, 1024}) {
    x = conv_relu(b, x, {.channels = channels, .kernel = 3});
  }
  return dropout_head(b, b.max_pool(x, kHalve), 3072);
}

// Simonyan and Zisserman 2014, configurations A, D and E.
Model vgg(const char* name, int early_layers, int late_layers) {
  const auto features = [=](Builder& b, Value x) {
    for (const int64_t channels : {64, 128, 256, 512, 512}) {
      for (int layer = 0; layer < (channels < 256 ? early_layers : late_layers); ++layer) {
        x = conv_relu(b, x, {.channels = channels, .kernel = 3});
      }
      x = b.max_pool(x, kHalve);
    }
    return dropout_head(b, x, 4096);
  };
  return {.name = name, .image_side = 224, .default_batch_size = 64, .features = features};
}

}  // namespace

std::vector<Model> classic_models() {
  return {
      {.name = "trivial", .image_side = 227, .features = trivial},
      {.name = "trivial", .dataset = "cifar10", .image_side = 32, .features = trivial},
      {.name = "lenet", .printed_name = "lenet5", .image_side = 28, .features = lenet},
      {.name = "alexnet", .image_side = 227, .default_batch_size = 512, .features = alexnet},
      {.name = "alexnet",
       .dataset = "cifar10",
       .image_side = 32,
       .default_batch_size = 128,
       .features = cifar_alexnet,
       .default_rate = cifar_alexnet_rate},
      {.name = "overfeat", .image_side = 231, .features = overfeat},
      vgg("vgg11", 1, 2),
      vgg("vgg16", 2, 3),
      vgg("vgg19", 2, 4),
  };
}

}  // namespace cnnbench::models
