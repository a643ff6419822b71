#include "graph/builder.h"

#include <cmath>
#include <utility>

namespace cnnbench::graph {
namespace {

// The deviation of a standard normal that is cut at two deviations. Kernels make up for it; dense layers do
// not.
constexpr double kTruncatedDeviation = 0.87962566103423978;

Window window_of(const Shape& images, const ConvOptions& options) {
  return make_window(images, options.kernel,
                     options.kernel_width != 0 ? options.kernel_width : options.kernel, options.stride,
                     options.padding);
}

Variable kernel_named(const char* name, int64_t fan_in, const ConvOptions& options) {
  const double deviation =
      options.initial_deviation.value_or(std::sqrt(1 / static_cast<double>(fan_in)) / kTruncatedDeviation);
  return {.name = std::string(options.name.empty() ? name : options.name),
          .decays = true,
          .initializer = {.deviation = static_cast<float>(deviation)}};
}

}  // namespace

double glorot_deviation(int64_t fan_in, int64_t fan_out) {
  return std::sqrt(2 / static_cast<double>(fan_in + fan_out)) / kTruncatedDeviation;
}

Op simplest_conv(const GeneralGeometry& geometry, bool transposed) {
  const auto op_of = [&]<typename Geometry>(const Geometry& simpler) {
    return transposed ? Op(ConvOp<Geometry, ConvResult::kInputGradient>{simpler})
                      : Op(ConvOp<Geometry, ConvResult::kOutput>{simpler});
  };
  const auto& [batch, ins, outs, groups, window] = geometry;
  if (is_plain(window) && groups == 1) {
    return op_of(ConvGeometry{.batch = batch, .in_channels = ins, .out_channels = outs, .window = window});
  }
  if (is_plain(window) && groups == ins && groups == outs) {
    return op_of(DepthwiseGeometry{.batch = batch, .channels = ins, .window = window});
  }
  return op_of(geometry);
}

std::string numbered_name(std::string_view name, int number) {
  return std::string(name) + (number > 0 ? "_" + std::to_string(number) : "");
}

Builder::Scope::Scope(Builder& builder, const std::string& kind)
    : Scope(builder, kind, builder.counts_[kind]++) {}

Builder::Scope::Scope(Builder& builder, const std::string& kind, int number)
    : Scope(kind + std::to_string(number), builder) {}

Builder::Scope::Scope(std::string_view name, Builder& builder)
    : builder_(builder), outer_length_(builder.prefix_.size()) {
  builder.prefix_.append(name).append(name.empty() ? "" : "/");
}

Builder::Scope::~Scope() { builder_.prefix_.resize(outer_length_); }

Builder::Scope Builder::layer_scope(const std::string& kind, std::string_view name) {
  return name.empty() ? Scope(*this, kind) : named_scope("");
}

Value Builder::variable(Variable description, Shape shape) {
  description.name = prefix_ + description.name;
  return graph_.add_variable(std::move(description), std::move(shape));
}

Value Builder::convolve(Value x, const ConvOptions& options) {
  const Shape images = shape(x);
  const Window window = window_of(images, options);
  const ConvGeometry geometry{
      .batch = images[0], .in_channels = images[3], .out_channels = options.channels, .window = window};
  const Value kernel = variable(kernel_named("conv2d/kernel", window.cells() * geometry.in_channels, options),
                                geometry.kernel_shape());
  return graph_.add(Conv{geometry}, {x, kernel});
}

Value Builder::conv(Value x, const ConvOptions& options) {
  const Scope scope = layer_scope("conv", options.name);
  return convolve(x, options);
}

Value Builder::add_bias(Value x, std::string_view name, float initial_value) {
  const Value biases = variable({.name = std::string(name),
                                 .part = Variable::Part::kBias,
                                 .decays = true,
                                 .initializer = {.mean = initial_value}},
                                {shape(x).channels()});
  return graph_.add(BiasAdd{}, {x, biases});
}

Value Builder::conv_bias(Value x, const ConvOptions& options) {
  const Scope scope = layer_scope("conv", options.name);
  return add_bias(convolve(x, options), "biases", options.initial_bias);
}

Value Builder::depthwise_conv(Value x, const ConvOptions& options) {
  const Scope scope = layer_scope("depthwise", options.name);
  const Shape images = shape(x);
  const Window window = window_of(images, options);
  const DepthwiseGeometry geometry{.batch = images[0], .channels = images[3], .window = window};
  const Value kernel = variable(kernel_named("kernel", window.cells(), options), geometry.kernel_shape());
  return graph_.add(DepthwiseConv{geometry}, {x, kernel});
}

Value Builder::conv_norm(Value x, const ConvOptions& options, const NormOptions& norm) {
  const Scope scope = layer_scope("conv", options.name);
  return batch_norm(convolve(x, options), norm);
}

Value Builder::batch_norm(Value x, const NormOptions& options) {
  const Scope scope = options.name.empty() ? Scope(*this, "batchnorm") : named_scope(options.name);
  const Shape channels{shape(x).channels()};
  const Value gamma = options.gamma ? variable({.name = "gamma",
                                                .part = Variable::Part::kNorm,
                                                .decays = options.decays,
                                                .initializer = {.mean = 1}},
                                               channels)
                                    : graph_.add(Fill{.shape = channels, .value = 1}, {});
  const Value beta =
      variable({.name = "beta", .part = Variable::Part::kNorm, .decays = options.decays}, channels);
  const Value moving_mean = variable({.name = "moving_mean", .role = Variable::Role::kStatistic}, channels);
  const Value moving_variance = variable(
      {.name = "moving_variance", .role = Variable::Role::kStatistic, .initializer = {.mean = 1}}, channels);
  return batch_norm(x, {gamma, beta, moving_mean, moving_variance}, options);
}

Value Builder::batch_norm(Value x, const std::array<Value, 4>& variables, const NormOptions& options) {
  const auto [gamma, beta, moving_mean, moving_variance] = variables;
  if (!mode_.training) {
    return graph_.add(Normalize{options.epsilon}, {x, gamma, beta, moving_mean, moving_variance});
  }
  const std::vector<Value> outputs = graph_.add_node(BatchNorm{options.epsilon}, {x, gamma, beta});
  graph_.add_node(UpdateMovingStatistics{.decay = options.decay, .samples = shape(x).rows()},
                  {moving_mean, moving_variance, outputs[1], outputs[2]});
  return outputs[0];
}

Value Builder::multiply(Value x, const DenseOptions& options, double variance_gain) {
  const int64_t inputs = shape(x).channels();
  const double deviation =
      options.initial_deviation.value_or(std::sqrt(variance_gain / static_cast<double>(inputs)));
  const Value weights = variable({.name = std::string(options.name.empty() ? "weights" : options.name),
                                  .decays = true,
                                  .initializer = {.deviation = static_cast<float>(deviation)}},
                                 {inputs, options.features});
  return graph_.add(MatMul{}, {x, weights});
}

Value Builder::dense(Value x, const DenseOptions& options) {
  const Scope scope = layer_scope("affine", options.name);
  return multiply(x, options, 1);
}

Value Builder::dense_relu(Value x, const DenseOptions& options) {
  const Scope scope = layer_scope("affine", options.name);
  return relu(add_bias(multiply(x, options, 2), "biases", options.initial_bias));
}

Value Builder::dense_linear(Value x, const DenseOptions& options) {
  const Scope scope = layer_scope("affine", options.name);
  return add_bias(multiply(x, options, 1), "biases", options.initial_bias);
}

Value Builder::embedding(Value indices, const EmbeddingOptions& options) {
  const Scope scope = layer_scope("embedding", options.name);
  const auto deviation = static_cast<float>(glorot_deviation(options.rows, options.features));
  const Value table = variable({.name = std::string(options.name.empty() ? "embeddings" : options.name),
                                .decays = true,
                                .initializer = {.deviation = deviation}},
                               {options.rows, options.features});
  return graph_.add(Gather{}, {table, indices});
}

Value Builder::max_pool(Value x, const PoolOptions& options) {
  return graph_.add(MaxPool{make_window(shape(x), options.kernel, options.stride, options.padding)}, {x});
}

Value Builder::average_pool(Value x, const PoolOptions& options) {
  return graph_.add(AveragePool{make_window(shape(x), options.kernel, options.stride, options.padding)}, {x});
}

Value Builder::odd_pixels(Value x) {
  Window window = make_window(shape(x), 1, 2, Padding::kValid);
  for (WindowAxis* axis : {&window.rows, &window.columns}) {
    axis->pad_before = -1;
    axis->pad_after = 1;
  }
  return graph_.add(AveragePool{window}, {x});
}

Value Builder::dropout(Value x, Dropout op) {
  if (!mode_.training || !mode_.dropout) {
    return x;
  }
  if (!dropout_seed_) {
    dropout_seed_ = graph_.add_input(Dropout::seed_type());
  }
  op.layer = counts_["dropout"]++;
  return graph_.add(op, {x, *dropout_seed_});
}

}  // namespace cnnbench::graph
