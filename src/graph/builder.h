#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/data_format.h"
#include "graph/graph.h"
#include "graph/window.h"

namespace cnnbench::graph {

// With a `name`, a layer's variables go by that, inside the current scope, and the layer takes no number.

struct NormOptions {
  float decay = 0.999F;
  float epsilon = 0.001F;
  bool gamma = false;
  bool decays = false;    // whether weight decay acts on it
  std::string_view name;  // of its scope
};

struct ConvOptions {
  int64_t channels = 0;
  int64_t kernel = 1;
  int64_t kernel_width = 0;  // 0: as its height
  int64_t stride = 1;
  Padding padding = Padding::kSame;
  std::optional<double> initial_deviation;  // empty: by the fan-in
  float initial_bias = 0;
  std::string_view name;  // of its kernel
};

struct DenseOptions {
  int64_t features = 0;
  std::optional<double> initial_deviation;  // empty: by the fan-in
  float initial_bias = 0;
  std::string_view name;  // of its weights
};

struct EmbeddingOptions {
  int64_t rows = 0;
  int64_t features = 0;
  std::string_view name;  // of its table
};

struct PoolOptions {
  int64_t kernel = 2;
  int64_t stride = 2;
  Padding padding = Padding::kValid;
};

// The initial_deviation that gives the variance of Glorot's uniform distribution.
double glorot_deviation(int64_t fan_in, int64_t fan_out);

// TensorFlow's way to tell namesakes apart: "conv2d", "conv2d_1", "conv2d_2".
std::string numbered_name(std::string_view name, int number);

// The simplest op that is this convolution, or with `transposed` its input gradient. A DepthwiseConv takes
// the same weights in the shape [height, width, channels, 1].
Op simplest_conv(const GeneralGeometry& geometry, bool transposed = false);

// Adds layers to a graph. It infers input channels, and creates variables under the names and with the
// initial values that tf_cnn_benchmarks gives them, so that weights carry over. Those names number the layers
// in order of creation: build layers in separate statements, since C++ evaluates arguments in any order.
class Builder {
 public:
  struct Mode {
    bool training = true;
    bool dropout = true;  // in training
    DataFormat data_format = DataFormat::kNhwc;
  };

  // While it lives, variables are named inside "KIND<n>/". Each kind counts from 0 across the network.
  class Scope {
   public:
    Scope(Builder& builder, const std::string& kind);
    Scope(Builder& builder, const std::string& kind, int number);  // takes no part in the count
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    friend Builder;
    Scope(std::string_view name, Builder& builder);  // an empty name adds no level

    Builder& builder_;
    size_t outer_length_;
  };

  Builder(Graph& graph, Mode mode) : graph_(graph), mode_(mode) {}

  // While it lives, variables are named inside "NAME/".
  [[nodiscard]] Scope named_scope(std::string_view name) { return {name, *this}; }

  Graph& graph() { return graph_; }
  bool is_training() const { return mode_.training; }
  Shape shape(Value x) const { return graph_.shape(x); }
  // The input of the graph that its dropout layers share, if it has any.
  std::optional<Value> dropout_seed() const { return dropout_seed_; }

  Value conv(Value x, const ConvOptions& options);  // without a bias
  Value conv_bias(Value x, const ConvOptions& options);
  Value depthwise_conv(Value x, const ConvOptions& options);  // without a bias; keeps the number of channels
  Value conv_norm(Value x, const ConvOptions& options, const NormOptions& norm);
  Value batch_norm(Value x, const NormOptions& options = {});
  // The same on variables that exist: gamma, beta, and the moving mean and variance.
  Value batch_norm(Value x, const std::array<Value, 4>& variables, const NormOptions& options);
  Value add_bias(Value x, std::string_view name, float initial_value = 0);
  Value dense(Value x, const DenseOptions& options);  // without a bias
  // dense_relu() and dense_linear() have a bias. They differ in their initial weights too, which are larger
  // before a ReLU.
  Value dense_relu(Value x, const DenseOptions& options);
  Value dense_linear(Value x, const DenseOptions& options);

  Value embedding(Value indices, const EmbeddingOptions& options);  // from int32[...] to [..., features]

  // For any other op, and the variables that it needs. Those are named inside the current scope.
  Value apply(Op op, std::vector<Value> inputs) { return graph_.add(std::move(op), std::move(inputs)); }
  Value variable(Variable description, Shape shape);

  Value relu(Value x) { return graph_.add(Relu{}, {x}); }
  Value relu6(Value x) { return graph_.add(Relu{.cap = 6}, {x}); }
  Value add(Value a, Value b) { return graph_.add(Add{}, {a, b}); }
  Value max_pool(Value x, const PoolOptions& options);
  Value average_pool(Value x, const PoolOptions& options);
  // Every other pixel from the second row and column on. An odd side ends in zeros.
  Value odd_pixels(Value x);
  Value concat(std::vector<Value> parts) { return graph_.add(Concat{}, std::move(parts)); }
  Value zeros(const Shape& shape) { return graph_.add(Fill{.shape = shape}, {}); }
  Value local_response_norm(Value x, const LocalResponseNorm& norm) { return graph_.add(norm, {x}); }
  Value dropout(Value x, Dropout op);  // sets op.layer
  Value dropout(Value x, float keep) { return dropout(x, Dropout{.keep = keep}); }
  Value spatial_mean(Value x) { return graph_.add(SpatialMean{}, {x}); }
  Value flatten(Value x) { return graph_.add(Flatten{mode_.data_format}, {x}); }

 private:
  Value convolve(Value x, const ConvOptions& options);
  Value multiply(Value x, const DenseOptions& options, double variance_gain);
  Scope layer_scope(const std::string& kind, std::string_view name);

  Graph& graph_;
  Mode mode_;
  std::string prefix_;
  std::map<std::string, int> counts_;
  std::optional<Value> dropout_seed_;
};

}  // namespace cnnbench::graph
