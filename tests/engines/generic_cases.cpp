// Cases of the generic ops, and of the layers that are composed of them.

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/random.h"
#include "engines/case_makers.h"

namespace cnnbench::engines {
namespace {

// For a divisor or a root.
Expr positive_input(Graph& graph, const Shape& shape) {
  const Expr x(graph, input(graph, shape));
  return x * x + 0.5F;
}

Case gather(const std::string& name, const Shape& table, const Shape& indices) {
  return {.name = name, .build = [=](Graph& graph) {
            const Value rows = input(graph, table);
            return graph.add(Gather{}, {rows, graph.add_input({indices, ElementType::kInt32})});
          }};
}

// Generic ops on 16-bit activations, beside fp32 statistics, with an input that is read twice.
Value squeeze_and_excite(Builder& b, Value x) {
  x = b.conv(x, {.channels = 19});
  const Value mean = b.apply(Reduce{.kind = Reduce::Kind::kMean, .axes = {1, 2}}, {x});
  const Value gate = b.apply(Unary{Sigmoid{}}, {b.conv_bias(mean, {.channels = 19})});
  const Value y = b.apply(Transpose{{0, 2, 1, 3}}, {b.apply(Binary{Arithmetic::kMultiply}, {gate, x})});
  return b.conv(b.apply(Reshape{b.shape(x)}, {y}), {.channels = 5});
}

// Between convolutions, so that in 16 bits they meet 16-bit activations.
Value layer_norm_and_silu(Builder& b, Value x) {
  x = layer_norm(b, b.conv(x, {.channels = 24}));
  return b.conv(b.apply(Unary{Silu{}}, {x}), {.channels = 8});
}

Case coarse(Case source) {
  source.coarse = true;
  return source;
}

// Some positions get no tap, and some the same source twice.
Resample::Taps random_taps(int64_t inputs, int64_t outputs, uint64_t seed) {
  Random random(seed);
  Resample::Taps taps{.inputs = inputs};
  taps.add(0, 0.5);
  for (int64_t position = 0; position < outputs; ++position) {
    for (int64_t tap = random.below(4); tap > 0; --tap) {
      const int64_t source = random.below(inputs);
      taps.add(source, random.uniform(-1, 1));
    }
    taps.close_position();
  }
  return taps;
}

// The known answers are PyTorch's.
std::vector<Case> function_cases() {
  const auto known = [](UnaryFunction function, std::vector<float> expected) {
    const Unary op{function};
    return known_answer(std::string(op.name()) + "_of_known_numbers", op,
                        {Constant::of({5}, {-4, -1, 0.25F, 2, 5})}, std::move(expected));
  };
  std::vector<Case> cases = {
      known(Abs{}, {4, 1, 0.25F, 2, 5}),
      known(Clip{.alpha = -2, .beta = 3}, {-2, -1, 0.25F, 2, 3}),
      known(Elu{}, {-0.98168436F, -0.63212056F, 0.25F, 2, 5}),
      known(Erf{}, {-0.99999998F, -0.84270079F, 0.27632639F, 0.99532227F, 1}),
      known(Gelu{}, {-0.00012668497F, -0.15865525F, 0.14967658F, 1.9544997F, 4.9999986F}),
      known(GeluTanh{}, {-7.0245948e-05F, -0.15880801F, 0.14967535F, 1.9545977F, 4.9999998F}),
      known(HardSigmoid{}, {0, 0.33333333F, 0.54166667F, 0.83333333F, 1}),
      known(HardSwish{}, {0, -0.33333333F, 0.13541667F, 1.6666667F, 5}),
      known(LeakyRelu{}, {-0.04F, -0.01F, 0.25F, 2, 5}),
      known(Softplus{}, {0.018149928F, 0.31326169F, 0.82593942F, 2.126928F, 5.0067153F}),
      known(Tanh{}, {-0.9993293F, -0.76159416F, 0.24491866F, 0.96402758F, 0.9999092F})};
  for (int index = 0; index < UnaryFunction::kCount; ++index) {
    const Unary op{UnaryFunction::at(index)};
    cases.push_back({.name = std::string(op.name()),
                     .build =
                         [op](Graph& graph) {
                           const Shape shape{2, 3, 2, 21};
                           const bool needs_positive = std::isnan(op.mapping({{shape}}).formula(-1.0, -1.0));
                           return graph.add(op, {needs_positive ? positive_input(graph, shape).value()
                                                                : input(graph, shape)});
                         },
                     .coarse = true,
                     .passes_nan = op.function != UnaryFunction(NotPositive{})});
  }
  return cases;
}

// Tokens are images of one column, and their dense layers 1x1 convolutions.
Value transformer_block(Builder& b, Value x) {
  x = b.conv(x, {.channels = 16});
  const Value joined = b.conv(layer_norm(b, x), {.channels = 48});
  const auto third = [&](int64_t index) {
    return b.apply(SliceChannels{{16 * index, 16 * index + 16}}, {joined});
  };
  const Value mixed = b.apply(Attention{.heads = 2, .scale = 0.35F}, {third(0), third(1), third(2)});
  x = b.add(x, b.conv_bias(mixed, {.channels = 16}));
  return b.add(x, b.conv(b.apply(Unary{Gelu{}}, {b.conv_bias(x, {.channels = 24})}), {.channels = 16}));
}

// The known answers are PyTorch's.
std::vector<Case> attention_cases() {
  return {
      simple("softmax", Softmax{}, {{2, 3, 2, 19}}),
      simple("softmax_of_a_matrix", Softmax{}, {{3, 70}}),
      known_answer("softmax_of_known_numbers", Softmax{}, {Constant::of({2, 3}, {1, 2, 3, 200, 201, -200})},
                   {0.090030573F, 0.24472847F, 0.66524096F, 0.26894142F, 0.73105858F, 0}),
      simple("attention", Attention{.heads = 3, .scale = 0.4F}, {{2, 5, 1, 21}, {2, 7, 1, 21}, {2, 7, 1, 9}}),
      simple("attention_of_rank_3", Attention{.heads = 1, .scale = 0.25F},
             {{2, 3, 16}, {2, 3, 16}, {2, 3, 16}}),
      known_answer("attention_of_known_numbers", Attention{.heads = 2, .scale = 0.7F},
                   {pattern({1, 2, 4}, 3, 7), pattern({1, 3, 4}, 5, 11), pattern({1, 3, 2}, 2, 5)},
                   {-0.14467225F, -0.22098122F, 0.23469622F, -0.27901878F}),
      layers("transformer_block_training", {2, 5, 1, 3}, true, transformer_block),
      layers("transformer_block_inference", {2, 5, 1, 3}, false, transformer_block)};
}

}  // namespace

std::vector<Case> generic_cases() {
  using enum Reduce::Kind;
  std::vector<Case> cases = {
      simple("broadcast_add", Binary{Arithmetic::kAdd}, {{3, 1, 19}, {5, 1}}),
      simple("subtract", Binary{Arithmetic::kSubtract}, {{2, 3, 5, 37}, {2, 3, 5, 1}}),
      simple("subtract_scalars", Binary{Arithmetic::kSubtract}, {{}, {}}),
      simple("multiply", Binary{Arithmetic::kMultiply}, {{2, 1, 1, 19}, {2, 3, 4, 19}}),
      simple("multiply_same_shapes", Binary{Arithmetic::kMultiply}, {{7, 21}, {7, 21}}),
      {.name = "multiply_many_tasks",
       .build = simple("", Binary{Arithmetic::kMultiply}, {{5, 23, 22, 37}, {37}}).build,
       .large = true},
      {.name = "divide",
       .build =
           [](Graph& graph) {
             const Expr a(graph, input(graph, {4, 1, 19}));
             return (a / positive_input(graph, {3, 19})).value();
           }},
      simple("broadcast", Broadcast{{2, 3, 4, 19}}, {{3, 1, 19}}),
      simple("reshape", Reshape{{6, 5, 1, 3}}, {{2, 45}}),
      simple("transpose", Transpose{{2, 0, 3, 1}}, {{2, 19, 3, 5}}),
      simple("reduce_sum_of_outer_axes", Reduce{kSum, {0, 2}}, {{3, 4, 5, 19}}),
      simple("reduce_sum_of_one_term", Reduce{kSum, {1}}, {{19, 1}}),
      simple("reduce_mean_of_inner_axes", Reduce{kMean, {3, 1}}, {{3, 4, 5, 19}}),
      simple("reduce_mean_square", Reduce{kMeanSquare, {1}}, {{6, 37}}),
      coarse(simple("reduce_max", Reduce{kMax, {1, 3}}, {{3, 2, 5, 3}})),
      coarse(simple("reduce_max_of_an_outer_axis", Reduce{kMax, {0}}, {{4, 19}})),
      simple("reduce_max_in_parts", Reduce{kMax, {1}}, {{2, 3000}}, false),
      simple("dot", Dot{{0, 2}}, {{3, 4, 5, 19}, {3, 4, 5, 19}}, false),
      simple("dot_of_the_inner_axis", Dot{{1}}, {{5, 37}, {5, 37}}, false),
      simple("resample_rows", Resample::of(1, random_taps(5, 9, 1)), {{2, 5, 3, 19}}),
      simple("resample_channels", Resample::of(1, random_taps(19, 7, 2)), {{3, 19}}),
      known_answer("resample_of_known_numbers",
                   Resample::of(0, Resample::Taps::picking(2, std::vector<int64_t>{1, -1, 0, 1})),
                   {Constant::of({2, 2}, {1, 2, 3, 4})}, {3, 4, 0, 0, 1, 2, 3, 4}),
      simple("slice_channels", SliceChannels{{0, 5}}, {{2, 3, 2, 19}}),
      {.name = "slice_inner_channels",
       .build = simple("", SliceChannels{{3, 11}}, {{2, 3, 2, 19}}).build,
       .passes_nan = false},
      {.name = "reduce_in_parts",
       .build = simple("", Reduce{kMeanSquare, {0, 1}}, {{70, 51}}).build,
       .large = true},
      {.name = "constant",
       .build =
           [](Graph& graph) {
             const Expr x(graph, input(graph, {4, 2, 3}));
             return (x * Expr(graph, graph.add(Constant::of({2, 3}, {1, -2, 3, 0.5F, 5, -6}), {}))).value();
           }},
      gather("gather", {9, 19}, {40}),
      gather("gather_blocks", {7, 2, 3}, {5, 8}),
      simple("batch_matmul", BatchMatMul{}, {{2, 3, 5, 7}, {2, 3, 7, 19}}),
      simple("batch_matmul_transposed_a", BatchMatMul{{.transpose_a = true}}, {{3, 7, 5}, {3, 7, 1}}),
      simple("batch_matmul_transposed_b", BatchMatMul{{.transpose_b = true}}, {{3, 5, 19}, {3, 4, 19}}),
      known_answer("sigmoid_of_known_numbers", Unary{Sigmoid{}}, {Constant::of({3}, {-2, 0, 1})},
                   {0.11920292F, 0.5F, 0.73105858F}),
      known_answer("silu_of_known_numbers", Unary{Silu{}}, {Constant::of({7}, {-90, -5, -1, 0, 0.5F, 3, 90})},
                   {0, -0.033464255F, -0.26894142F, 0, 0.31122967F, 2.8577224F, 90}),
      simple("layer_norm", LayerNorm{1e-3F}, {{5, 37}, {37}, {37}}),
      known_answer("layer_norm_of_known_numbers", LayerNorm{0.25F},
                   {Constant::of({2, 3}, {1, 2, 6, -4, 0.5F, 0.5F}), Constant::of({3}, {1, 2, -1}),
                    Constant::of({3}, {0, 0.5F, 3})},
                   {-0.90197523F, -0.40197523F, 1.6470371F, -1.3764944F, 1.8764944F, 2.3117528F}),
      layers("layer_norm_and_silu_training", {2, 4, 3, 5}, true, layer_norm_and_silu),
      layers("layer_norm_and_silu_inference", {2, 4, 3, 5}, false, layer_norm_and_silu),
      layers("squeeze_and_excite", {2, 4, 3, 5}, true, squeeze_and_excite),
  };
  std::ranges::move(function_cases(), std::back_inserter(cases));
  std::ranges::move(attention_cases(), std::back_inserter(cases));
  return cases;
}

Case random_token_layer(uint64_t seed) {
  Random random(seed);
  const std::string name = "random_token_layer_" + std::to_string(seed);
  const int64_t batch = 1 + random.below(3);
  const auto tokens = [&] { return 1 + random.below(random.below(4) == 0 ? 140 : 20); };
  const Shape x{batch, tokens(), 1, 3 + random.below(random.below(4) == 0 ? 200 : 36)};
  switch (seed % 5) {
    case 0:
      return simple(name, LayerNorm{1e-3F}, {x, {x.channels()}, {x.channels()}});
    case 1:
      return simple(name, Softmax{}, {x});
    case 2: {
      const auto axis = static_cast<int>(random.below(4));
      return simple(name, Resample::of(axis, random_taps(x[axis], 1 + random.below(20), seed)), {x});
    }
    default: {
      const int64_t heads = 1 + random.below(4);
      const int64_t features = 1 + random.below(70);
      const Shape keys{batch, seed % 2 == 0 ? x[1] : tokens(), 1, heads * features};
      const int64_t value_features = random.below(3) == 0 ? 1 + random.below(40) : features;
      return simple(name, Attention{.heads = heads, .scale = 1 / std::sqrt(static_cast<float>(features))},
                    {x.with_channels(keys.channels()), keys, keys.with_channels(heads * value_features)});
    }
  }
}

}  // namespace cnnbench::engines
