#include "graph/builder.h"

#include <cmath>
#include <utility>

namespace cnnbench {
namespace {

// The deviation of a standard normal that is cut at two deviations. Kernels make up for it; dense layers do
// not.
constexpr double kTruncatedDeviation = 0.87962566103423978;

}  // namespace

Builder::Scope::Scope(Builder& builder, const std::string& kind)
    : builder_(builder), outer_length_(builder.prefix_.size()) {
  builder.prefix_ += kind + std::to_string(builder.counts_[kind]++) + "/";
}

Builder::Scope::~Scope() { builder_.prefix_.resize(outer_length_); }

Value Builder::variable(Variable description, Shape shape) {
  description.name = prefix_ + description.name;
  return graph_.add_variable(std::move(description), std::move(shape));
}

Value Builder::convolve(Value x, const ConvOptions& options) {
  const Shape images = shape(x);
  const Window window = make_window(images, options.kernel, options.stride, options.padding);
  const ConvGeometry geometry{
      .batch = images[0], .in_channels = images[3], .out_channels = options.channels, .window = window};
  const auto fan_in = static_cast<double>(window.cells() * geometry.in_channels);
  const auto deviation = static_cast<float>(std::sqrt(1 / fan_in) / kTruncatedDeviation);
  const Value kernel =
      variable({.name = "conv2d/kernel", .decays = true, .initializer = {.deviation = deviation}},
               geometry.kernel_shape());
  return graph_.add(Conv{geometry}, {x, kernel});
}

Value Builder::conv(Value x, const ConvOptions& options) {
  const Scope scope(*this, "conv");
  return convolve(x, options);
}

Value Builder::conv_norm(Value x, const ConvOptions& options, const NormOptions& norm) {
  const Scope scope(*this, "conv");
  return batch_norm(convolve(x, options), norm);
}

Value Builder::batch_norm(Value x, const NormOptions& options) {
  const Scope scope(*this, "batchnorm");
  const Shape channels{shape(x).channels()};
  const Value gamma = options.gamma ? variable({.name = "gamma", .initializer = {.mean = 1}}, channels)
                                    : graph_.add(Fill{.shape = channels, .value = 1}, {});
  const Value beta = variable({.name = "beta"}, channels);
  const Value moving_mean = variable({.name = "moving_mean", .role = Variable::Role::kStatistic}, channels);
  const Value moving_variance = variable(
      {.name = "moving_variance", .role = Variable::Role::kStatistic, .initializer = {.mean = 1}}, channels);
  if (!mode_.training) {
    return graph_.add(Normalize{options.epsilon}, {x, gamma, beta, moving_mean, moving_variance});
  }
  const std::vector<Value> outputs = graph_.add_node(BatchNorm{options.epsilon}, {x, gamma, beta});
  graph_.add_node(UpdateMovingStatistics{.decay = options.decay, .samples = shape(x).rows()},
                  {moving_mean, moving_variance, outputs[1], outputs[2]});
  return outputs[0];
}

Value Builder::dense(Value x, int64_t features, double variance_gain) {
  const Scope scope(*this, "affine");
  const int64_t inputs = shape(x).channels();
  const auto deviation = static_cast<float>(std::sqrt(variance_gain / static_cast<double>(inputs)));
  const Value weights = variable({.name = "weights", .decays = true, .initializer = {.deviation = deviation}},
                                 {inputs, features});
  const Value biases = variable({.name = "biases", .decays = true}, {features});
  return graph_.add(BiasAdd{}, {graph_.add(MatMul{}, {x, weights}), biases});
}

Value Builder::dense_relu(Value x, int64_t features) { return relu(dense(x, features, 2)); }

Value Builder::dense_linear(Value x, int64_t features) { return dense(x, features, 1); }

Value Builder::max_pool(Value x, const PoolOptions& options) {
  return graph_.add(MaxPool{make_window(shape(x), options.kernel, options.stride, options.padding)}, {x});
}

}  // namespace cnnbench
