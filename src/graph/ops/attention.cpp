#include "graph/ops/attention.h"

#include "base/text.h"
#include "graph/autodiff.h"

namespace cnnbench::graph {

void Softmax::gradient(Backward& backward) {
  backward.derive(0, SoftmaxGradient{}, {backward.dy(), backward.output(0)});
}

Attention::Sizes Attention::sizes(const Types& inputs) const {
  const Shape& queries = inputs.at(0).shape;
  const Shape& values = inputs.at(2).shape;
  return {.examples = queries[0],
          .queries = queries.rows() / queries[0],
          .keys = values.rows() / values[0],
          .key_features = queries.channels() / heads,
          .value_features = values.channels() / heads};
}

Types Attention::infer(const Types& inputs) const {
  expect_count(inputs, kInputs);
  const Shape& queries = expect_channels(inputs, 0);
  const Shape& values = expect_channels(inputs, 2);
  expect_types(inputs, {{queries}, {values.with_channels(queries.channels())}, {values}});
  if (queries.rank() < 3 || values.rank() < 3 || queries[0] != values[0] || heads < 1 ||
      queries.channels() % heads != 0 || values.channels() % heads != 0) {
    throw GraphError(formatted("needs [N, tokens, features] for {} heads, got {} and {}", heads,
                               queries.to_string(), values.to_string()));
  }
  return {{queries.with_channels(values.channels())}};
}

double Attention::flops(const Types& inputs) const {
  const auto [examples, queries, keys, key_features, value_features] = sizes(inputs);
  return 2.0 * static_cast<double>(examples * heads * queries) *
         static_cast<double>(keys * (key_features + value_features));
}

void Attention::gradient(Backward& backward) const {
  backward.derive_all(AttentionGradient{*this},
                      {backward.input(0), backward.input(1), backward.input(2), backward.dy()});
}

}  // namespace cnnbench::graph
