#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "graph/data_format.h"
#include "graph/graph.h"
#include "graph/window.h"

namespace cnnbench {

struct NormOptions {
  float decay = 0.999F;
  float epsilon = 0.001F;
  bool gamma = false;
};

struct ConvOptions {
  int64_t channels = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  Padding padding = Padding::kSame;
};

struct PoolOptions {
  int64_t kernel = 2;
  int64_t stride = 2;
  Padding padding = Padding::kValid;
};

// Adds layers to a graph. It infers input channels, and creates variables under the names and with the
// initial values that tf_cnn_benchmarks gives them, so that weights carry over. Those names number the layers
// in order of creation: build layers in separate statements, since C++ evaluates arguments in any order.
class Builder {
 public:
  struct Mode {
    bool training = true;
    DataFormat data_format = DataFormat::kNhwc;
  };

  // While it lives, variables are named inside "KIND<n>/". Each kind counts from 0 across the network.
  class Scope {
   public:
    Scope(Builder& builder, const std::string& kind);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Builder& builder_;
    size_t outer_length_;
  };

  Builder(Graph& graph, Mode mode) : graph_(graph), mode_(mode) {}

  Shape shape(Value x) const { return graph_.shape(x); }

  Value conv(Value x, const ConvOptions& options);  // without a bias
  Value conv_norm(Value x, const ConvOptions& options, const NormOptions& norm);
  Value batch_norm(Value x, const NormOptions& options = {});
  // Each has a bias. They differ in their initial weights too, which are larger before a ReLU.
  Value dense_relu(Value x, int64_t features);
  Value dense_linear(Value x, int64_t features);

  Value relu(Value x) { return graph_.add(Relu{}, {x}); }
  Value add(Value a, Value b) { return graph_.add(Add{}, {a, b}); }
  Value max_pool(Value x, const PoolOptions& options);
  Value spatial_mean(Value x) { return graph_.add(SpatialMean{}, {x}); }
  Value flatten(Value x) { return graph_.add(Flatten{mode_.data_format}, {x}); }

 private:
  Value variable(Variable description, Shape shape);
  Value convolve(Value x, const ConvOptions& options);
  Value dense(Value x, int64_t features, double variance_gain);

  Graph& graph_;
  Mode mode_;
  std::string prefix_;
  std::map<std::string, int> counts_;
};

}  // namespace cnnbench
