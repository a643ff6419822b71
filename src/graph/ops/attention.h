#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/ops/generic.h"
#include "graph/ops/matmul.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

// (x) -> exp(x) over its sum along the last axis
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  static constexpr size_t kInputs = 1;

  static void gradient(Backward& backward);

  static auto expand(const auto& inputs) {
    const auto& x = inputs[0];
    const std::vector<int> last = {x.shape().rank() - 1};
    const auto powers = (x - x.then(Reduce{.kind = Reduce::Kind::kMax, .axes = last})).then(Unary{Exp{}});
    return powers / powers.then(Reduce{.axes = last});
  }
};

// (dy, y) -> dx
struct SoftmaxGradient {
  static constexpr std::string_view kName = "softmax_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  static constexpr size_t kInputs = 2;

  static auto expand(const auto& inputs) {
    const auto& dy = inputs[0];
    const auto& y = inputs[1];
    return (dy - dy.then(Dot{{y.shape().rank() - 1}}, y)) * y;
  }
};

// (queries, keys, values) -> softmax(scale * queries * transpose(keys)) * values, for each example and head
// (Vaswani et al. 2017). Each is [N, tokens..., heads * features], and the output has the queries' tokens.
struct Attention {
  static constexpr std::string_view kName = "attention";
  static constexpr Traits kTraits{.per_example = true, .takes_views = true};
  static constexpr size_t kInputs = 3;
  int64_t heads = 1;
  float scale = 1;

  struct Sizes {
    int64_t examples;
    int64_t queries;
    int64_t keys;
    int64_t key_features;  // of one head
    int64_t value_features;
  };
  Sizes sizes(const Types& inputs) const;

  Types infer(const Types& inputs) const;
  double flops(const Types& inputs) const;
  void gradient(Backward& backward) const;

  // To [N, heads, tokens, features], and back.
  auto split_heads(const auto& x) const {
    const Shape shape = x.shape();
    return x.then(Reshape{{shape[0], shape.rows() / shape[0], heads, shape.channels() / heads}})
        .then(Transpose{{0, 2, 1, 3}});
  }
  static auto join_heads(const auto& x, const Shape& shape) {
    return x.then(Transpose{{0, 2, 1, 3}}).then(Reshape{shape});
  }
  auto probabilities(const auto& queries, const auto& keys) const {
    return (queries.then(BatchMatMul{{.transpose_b = true}}, keys) * scale).then(Softmax{});
  }

  auto expand(const auto& inputs) const {
    const auto queries = split_heads(inputs[0]);
    const auto shares = probabilities(queries, split_heads(inputs[1]));
    return join_heads(shares.then(BatchMatMul{}, split_heads(inputs[2])),
                      inputs[0].shape().with_channels(inputs[2].shape().channels()));
  }
};

// (queries, keys, values, dy) -> (dqueries, dkeys, dvalues). It computes the probabilities again, since their
// memory grows with the square of the tokens.
struct AttentionGradient {
  static constexpr std::string_view kName = "attention_gradient";
  static constexpr Traits kTraits{.takes_views = true};
  static constexpr size_t kInputs = 4;
  Attention attention;

  // Without what is computed again.
  double flops(const Types& inputs) const { return 2 * attention.flops(inputs); }

  template <typename Expr>
  std::vector<Expr> expand(const std::vector<Expr>& inputs) const {
    const Expr queries = attention.split_heads(inputs[0]);
    const Expr keys = attention.split_heads(inputs[1]);
    const Expr dy = attention.split_heads(inputs[3]);
    const Expr shares = attention.probabilities(queries, keys);
    const Expr dshares = dy.then(BatchMatMul{{.transpose_b = true}}, attention.split_heads(inputs[2]));
    const Expr dscores = dshares.then(SoftmaxGradient{}, shares) * attention.scale;
    const BatchMatMul turning{{.transpose_a = true}};
    return {Attention::join_heads(dscores.then(BatchMatMul{}, keys), inputs[0].shape()),
            Attention::join_heads(dscores.then(turning, queries), inputs[1].shape()),
            Attention::join_heads(shares.then(turning, dy), inputs[2].shape())};
  }
};

}  // namespace cnnbench::graph
