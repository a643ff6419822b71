#include "engines/cases.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "base/random.h"
#include "engines/case_makers.h"
#include "graph/builder.h"

namespace cnnbench::engines {
namespace {

Case convolution(const std::string& name, const ConvGeometry& geometry) {
  Case result = simple(name, Conv{geometry}, {geometry.input_shape(), geometry.kernel_shape()});
  result.large = geometry.flops() > 3e6;
  return result;
}

Case convolution(const std::string& name, const Shape& x, const ConvOptions& options) {
  return convolution(name, {.batch = x[0],
                            .in_channels = x[3],
                            .out_channels = options.channels,
                            .window = make_window(x, options.kernel, options.stride, options.padding)});
}

Case max_pool(const std::string& name, const Shape& x, const PoolOptions& options) {
  return simple(name, MaxPool{make_window(x, options.kernel, options.stride, options.padding)}, {x});
}

Case update(const std::string& name, const Optimizer& optimizer) {
  return {.name = name,
          .build =
              [=](Graph& graph) {
                const Shape shape{70, 501};
                const Value gradient = graph.add(Relu{}, {input(graph, shape)});
                std::vector<Value> inputs = {variable(graph, "w", shape), gradient,
                                             variable(graph, "rate", {}, 1),
                                             variable(graph, "loss_scale", {}, 3)};
                for (const Slot& slot : slots_of(optimizer.kind)) {
                  inputs.push_back(variable(graph, std::string(slot.name), shape, 0.5F));
                }
                graph.begin_phase(Phase::kApply);
                if (optimizer.kind == OptimizerKind::kAdamW) {
                  inputs[2] = graph.add(
                      AdamRate{.beta1 = 0.5F, .beta2 = 0.9F, .for_adamw = true},
                      {inputs[2], variable(graph, "first", {}, 0.5F), variable(graph, "second", {}, 0.5F)});
                }
                graph.add_node(Update{optimizer}, inputs);
                return gradient;
              },
          .differentiable = false};
}

Value accumulate_and_check(Graph& graph) {
  const Value gradient = input(graph, {70, 501});
  const Value kept = variable(graph, "kept", {70, 501});
  graph.add_node(Accumulate{}, {kept, gradient, graph.add(Fill{.value = 1}, {})});
  graph.add_node(Accumulate{}, {variable(graph, "replaced", {70, 501}), gradient, graph.add(Fill{}, {})});
  return graph.add(CheckFinite{}, {input(graph, {3}), kept});
}

Value adam_rate(Graph& graph) {
  return graph.add(
      AdamRate{.beta1 = 0.5F, .beta2 = 0.9F},
      {input(graph, {}), variable(graph, "first", {}, 0.5F), variable(graph, "second", {}, 0.5F)});
}

Case depthwise(const std::string& name, const Shape& x, const ConvOptions& options) {
  return layers(name, x, true, [=](Builder& b, Value images) { return b.depthwise_conv(images, options); });
}

Case average_pool(const std::string& name, const Shape& x, const PoolOptions& options) {
  return layers(name, x, true, [=](Builder& b, Value images) { return b.average_pool(images, options); });
}

Value dense_block(Builder& b, Value x) {
  x = b.conv(x, {.channels = 17});
  for (int layer = 0; layer < 3; ++layer) {
    x = b.concat({x, b.conv(b.batch_norm(x, {.gamma = true}), {.channels = 16, .kernel = 3})});
  }
  return b.average_pool(x, {});
}

// Large enough for strips, bands and blocks, and so without a ReLU, of which some would tip.
Value norms_between_convolutions(Graph& graph) {
  Builder b(graph, {});
  const Value wide = b.conv_norm(input(graph, {5, 23, 22, 17}), {.channels = 530}, {.gamma = true});
  return b.concat({wide, b.conv_norm(wide, {.channels = 18}, {})});
}

// The convolutions write the norms' results: with an addend, from a view, and for pixels that they step over.
Value norms_before_convolutions(Graph& graph) {
  Builder b(graph, {});
  const Value x = b.conv(input(graph, {12, 23, 22, 18}), {.channels = 18});
  const Value sum = b.add(x, b.conv_norm(x, {.channels = 18}, {.gamma = true}));
  const Value y = b.conv_norm(sum, {.channels = 70, .stride = 2}, {});
  const Value joined = b.concat({b.conv(y, {.channels = 16}), b.average_pool(sum, {.kernel = 1})});
  return b.concat({joined, b.conv(b.batch_norm(joined), {.channels = 22})});
}

Value inverted_residual(Builder& b, Value x) {
  const Value wide = b.relu6(b.add(x, b.conv_bias(x, {.channels = 19, .initial_bias = 4})));
  return b.relu6(b.batch_norm(b.depthwise_conv(wide, {.kernel = 3}), {.gamma = true}));
}

Case cross_entropy(const std::string& name, const Shape& labels, int64_t classes, float smoothing,
                   int32_t least_label = 0) {
  const auto build = [=](Graph& graph) {
    std::vector<int64_t> sizes = labels.sizes();
    sizes.push_back(classes);
    const Value logits = input(graph, Shape(sizes));
    const Expr mean(graph, graph.add(SoftmaxCrossEntropy{smoothing},
                                     {logits, graph.add_input({labels, ElementType::kInt32})}));
    return (mean * static_cast<float>(labels.elements()))
        .value();  // or the gradients would be too small to judge
  };
  // The rounding of one sum would drown the differences of so many logits.
  return {
      .name = name, .build = build, .large = labels.elements() * classes > 100, .least_integer = least_label};
}

// Far from zero for its spread, which a variance taken as E[x^2] - E[x]^2 would not survive.
Value offset_batch_norm(Graph& graph) {
  const Value x = graph.add(BiasAdd{}, {input(graph, {3000, 5}), variable(graph, "offset", {5}, 50)});
  return graph.add(BatchNorm{1e-5F}, {x, input(graph, {5}), input(graph, {5})});
}

Value residual(Builder& b, Value x) {
  const Value inner = b.relu(b.conv_norm(x, {.channels = 17, .kernel = 3}, {.gamma = true}));
  return b.relu(b.add(x, b.conv_norm(inner, {.channels = 19}, {})));
}

}  // namespace

std::vector<Case> op_cases() {
  std::vector<Case> cases = {
      simple("add", Add{}, {{3, 5, 19}, {3, 5, 19}}),
      simple("add_scalars", Add{}, {{}, {}}),
      simple("bias_add", BiasAdd{}, {{70, 3, 37}, {37}}),
      simple("relu", Relu{}, {{7, 21}}),
      simple("relu_capped", Relu{.cap = 0.7F}, {{7, 21}}),
      simple("copy", Copy{}, {{2, 3, 5, 3}}, false),
      simple("concat", Concat{}, {{2, 3, 2, 19}, {2, 3, 2, 1}, {2, 3, 2, 16}}),
      simple("local_response_norm", LocalResponseNorm{.radius = 4, .alpha = 0.3F}, {{2, 3, 2, 21}}),
      layers("dropout", {9, 70}, true, [](Builder& b, Value x) { return b.dropout(x, 0.8F); }),
      layers("drop_path", {9, 2, 2, 5}, true,
             [](Builder& b, Value x) {
               return b.dropout(x, {.keep = 0.5F, .whole_examples = true, .ramp_steps = 9});
             }),
      average_pool("average_pool_same", {2, 5, 4, 103},
                   {.kernel = 3, .stride = 1, .padding = Padding::kSame}),
      average_pool("average_pool_skipping", {2, 7, 6, 3}, {.kernel = 2, .stride = 3}),
      layers("odd_pixels", {2, 5, 4, 19}, true,
             [](Builder& b, Value x) { return b.add(b.odd_pixels(x), b.average_pool(x, {.kernel = 1})); }),
      depthwise("depthwise_3x3", {2, 5, 6, 103}, {.kernel = 3}),
      depthwise("depthwise_valid", {2, 4, 7, 16}, {.kernel = 3, .padding = Padding::kValid}),
      depthwise("depthwise_one_pixel", {2, 1, 1, 5}, {.kernel = 3}),
      depthwise("depthwise_strided", {3, 8, 7, 19}, {.kernel = 3, .stride = 2}),
      depthwise("depthwise_wider_than_its_image", {2, 3, 2, 11}, {.kernel = 7, .stride = 2}),
      {.name = "norms_between_1x1_convolutions", .build = norms_between_convolutions, .large = true},
      {.name = "norms_before_1x1_convolutions", .build = norms_before_convolutions, .large = true},
      {.name = "relu_of_a_norm_before_wide_weights",
       .build =
           layers("", {4, 23, 23, 64}, true,
                  [](Builder& b, Value x) { return b.conv(b.relu(b.batch_norm(x)), {.channels = 1030}); })
               .build,
       .differentiable = false,
       .large = true},
      layers("dense_block", {2, 4, 4, 5}, true, dense_block),
      layers("inverted_residual_training", {1, 4, 4, 19}, true, inverted_residual),
      layers("inverted_residual_inference", {2, 4, 4, 19}, false, inverted_residual),
      {.name = "accumulate_and_check", .build = accumulate_and_check, .differentiable = false},
      {.name = "adam_rate", .build = adam_rate, .differentiable = false},
      update("rmsprop",
             {.kind = OptimizerKind::kRmsProp, .momentum = 0.6F, .square_decay = 0.8F, .epsilon = 0.3F}),
      update("adam", {.kind = OptimizerKind::kAdam, .momentum = 0.6F, .square_decay = 0.8F, .epsilon = 0.1F}),
      update("adamw", {.kind = OptimizerKind::kAdamW,
                       .momentum = 0.6F,
                       .square_decay = 0.8F,
                       .epsilon = 0.1F,
                       .clip = 0.4F,
                       .decoupled_decay = 0.2F}),
      simple("fill", Fill{.shape = {3, 5}, .value = 2}, {}, false),
      simple("matmul", MatMul{}, {{5, 33}, {33, 18}}),
      {.name = "matmul_many_blocks",
       .build = simple("", MatMul{}, {{135, 70}, {70, 1030}}).build,
       .large = true},
      simple("matmul_one_column", MatMul{}, {{3, 700}, {700, 1}}),
      simple("matmul_depth_one", MatMul{}, {{3, 1}, {1, 70}}),
      simple("matmul_transposed_a", MatMul{.transpose_a = true}, {{7, 5}, {7, 3}}),
      simple("matmul_transposed_b", MatMul{.transpose_b = true}, {{5, 7}, {3, 7}}),
      simple("matmul_transposed_both", MatMul{.transpose_a = true, .transpose_b = true}, {{7, 5}, {3, 7}}),
      simple("flatten_nhwc", Flatten{DataFormat::kNhwc}, {{2, 4, 5, 3}}),
      simple("flatten_nchw", Flatten{DataFormat::kNchw}, {{2, 4, 5, 3}}),
      simple("spatial_mean", SpatialMean{}, {{3, 4, 5, 19}}),
      simple("l2_penalty", L2Penalty{0.1F}, {{3}, {300, 201}}, false),
      simple("batch_norm", BatchNorm{1e-3F}, {{3, 4, 5, 37}, {37}, {37}}),
      {.name = "batch_norm_far_from_zero", .build = offset_batch_norm, .differentiable = false},
      cross_entropy("softmax_cross_entropy", {5}, 7, 0),
      cross_entropy("smoothed_cross_entropy", {12}, 300, 0.1F, -1),
      cross_entropy("cross_entropy_of_pixels", {2, 3, 5}, 7, 0, -1),
      cross_entropy("smoothed_cross_entropy_of_pixels", {1, 4, 3}, 8, 0.3F, -1),
      cross_entropy("cross_entropy_of_many_pixels", {2, 31, 30}, 7, 0.1F, -1),
      max_pool("max_pool_same", {2, 6, 7, 19}, {.kernel = 3, .stride = 2, .padding = Padding::kSame}),
      max_pool("max_pool_valid", {2, 7, 6, 3}, {.kernel = 2, .stride = 2}),
      max_pool("max_pool_overlapping", {1, 5, 4, 16}, {.kernel = 3, .stride = 1, .padding = Padding::kSame}),
      convolution("conv_stem", {2, 13, 12, 3},
                  {.channels = 20, .kernel = 7, .stride = 2, .padding = Padding::kFixed}),
      convolution("conv_narrow", {2, 6, 5, 3}, {.channels = 5, .kernel = 2}),
      convolution("conv_1x1", {2, 5, 3, 19}, {.channels = 70}),
      convolution("conv_1x1_strided", {2, 6, 5, 17}, {.channels = 33, .stride = 2}),
      convolution("conv_1x1_many_blocks", {3, 14, 13, 540}, {.channels = 530}),
      convolution("conv_3x3", {2, 7, 8, 17}, {.channels = 19, .kernel = 3}),
      convolution("conv_3x3_valid", {1, 9, 10, 16},
                  {.channels = 16, .kernel = 3, .padding = Padding::kValid}),
      convolution("conv_wider_than_its_image", {2, 2, 2, 128}, {.channels = 17, .kernel = 7}),
      convolution("conv_narrower_than_its_stride", {3, 4, 1, 5}, {.channels = 4, .kernel = 1, .stride = 3}),
      convolution("conv_1x1_strided_from_few_channels", {3, 18, 10, 3},
                  {.channels = 14, .kernel = 1, .stride = 2}),
      convolution("conv_to_one_column", {.batch = 2,
                                         .in_channels = 1,
                                         .out_channels = 21,
                                         .window = {make_window_axis(5, 1, 1, Padding::kValid),
                                                    make_window_axis(5, 5, 2, Padding::kValid)}}),
      convolution("conv_3x3_mosaic", {8, 6, 5, 16}, {.channels = 17, .kernel = 3}),
      convolution("conv_3x3_strided", {2, 8, 7, 16}, {.channels = 18, .kernel = 3, .stride = 2}),
      convolution("conv_3x3_strided_mosaic", {8, 11, 12, 40},
                  {.channels = 37, .kernel = 3, .stride = 2, .padding = Padding::kFixed}),
      convolution("conv_3x3_strided_chunks_for_each_thread", {8, 40, 39, 33},
                  {.channels = 34, .kernel = 3, .stride = 2}),
      convolution("conv_3x3_small_tiles", {1, 4, 6, 67}, {.channels = 70, .kernel = 3}),
      convolution("conv_5x5", {3, 9, 8, 19}, {.channels = 21, .kernel = 5}),
      convolution("conv_3x3_many_chunks", {3, 31, 30, 40}, {.channels = 70, .kernel = 3}),
      convolution("conv_3x3_chunks_for_each_thread", {15, 31, 30, 34}, {.channels = 38, .kernel = 3}),
      // Winograd convolves bf16 only where the channels are even.
      layers("conv_3x3_even_epilogues", {2, 7, 6, 34}, false,
             [](Builder& b, Value x) {
               const Value y = b.relu(b.add(x, b.conv_norm(x, {.channels = 34, .kernel = 3}, {})));
               return b.concat({y, b.conv_bias(y, {.channels = 37, .kernel = 3})});
             }),
      {.name = "conv_3x3_even_sum_of_gradients",
       .build = layers("", {2, 7, 6, 34}, true,
                       [](Builder& b, Value x) { return b.add(x, b.conv(x, {.channels = 34, .kernel = 3})); })
                    .build,
       .large = true},
      layers("moving_statistics", {4, 6}, true,
             [](Builder& b, Value x) { return b.batch_norm(x, {.decay = 0.5F}); }),
      layers("normalize", {2, 3, 3, 19}, false,
             [](Builder& b, Value x) { return b.batch_norm(x, {.gamma = true}); }),
      layers("residual_training", {1, 4, 4, 19}, true, residual),
      layers("residual_inference", {2, 7, 7, 19}, false, residual),
      update("sgd", {}),
      update("momentum",
             {.kind = OptimizerKind::kMomentum, .momentum = 0.6F, .weight_decay = 0.1F, .clip = 0.2F}),
  };
  std::ranges::move(generic_cases(), std::back_inserter(cases));
  std::ranges::move(window_cases(), std::back_inserter(cases));
  return cases;
}

Case random_convolution(uint64_t seed, int64_t most_channels) {
  Random random(seed);
  const auto padding = static_cast<Padding>(random.below(3));
  const int64_t kind = random.below(3);
  const auto axis = [&] {
    const int64_t size = std::array<int64_t, 3>{1, 3, 1 + random.below(5)}.at(kind);
    const int64_t stride = kind == 1 ? 1 : 1 + random.below(3);
    return make_window_axis((padding == Padding::kValid ? size : 1) + random.below(14), size, stride,
                            padding);
  };
  return convolution("random_convolution_" + std::to_string(seed),
                     {.batch = 1 + random.below(4),
                      .in_channels = 1 + random.below(most_channels),
                      .out_channels = 1 + random.below(most_channels),
                      .window = {axis(), axis()}});
}

Case random_winograd_convolution(uint64_t seed) {
  Random random(seed);
  const auto [size, stride] = std::array<std::array<int64_t, 2>, 3>{{{3, 1}, {3, 2}, {5, 1}}}.at(seed % 3);
  const auto padding = static_cast<Padding>(random.below(3));
  const bool tiny = random.below(2) == 0;
  const auto axis = [&] {
    return make_window_axis((padding == Padding::kValid ? size : 1) + random.below(tiny ? 5 : 13), size,
                            stride, padding);
  };
  return convolution("random_winograd_convolution_" + std::to_string(seed),
                     {.batch = 1 + random.below(tiny ? 2 : 6),
                      .in_channels = (tiny ? 33 : 9) + random.below(40),
                      .out_channels = (tiny ? 33 : 9) + random.below(40),
                      .window = {axis(), axis()}});
}

Case random_wide_convolution(uint64_t seed, int64_t least_side) {
  Random random(seed);
  const bool wide = seed % 3 == 0;
  const auto channels = [&] { return wide ? 384 + 128 * random.below(3) : 192 + 32 * random.below(3); };
  const int64_t stride = 1 + static_cast<int64_t>(seed / 4 % 2);
  const auto side = [&] { return (least_side + random.below(3)) * stride - random.below(stride); };
  const Shape shape{2, side(), side(), channels()};
  const int64_t outs = channels();
  const auto build = [=](Builder& b, Value x) {
    const ConvOptions options{.channels = outs, .stride = stride};
    switch (seed % 4) {
      case 0:
        return b.conv(x, options);
      case 1: {  // without the sum, the gradient of the first norm's shift would be nothing but rounding
        const Value y = b.conv(b.batch_norm(x, {.gamma = true}), options);
        return b.add(b.batch_norm(y, {.gamma = true}), y);
      }
      case 2:  // a view as its output, and a sum of gradients
        return b.concat({b.conv_bias(x, options), b.average_pool(x, {.kernel = 1, .stride = stride})});
      default: {
        const Value sum = b.add(x, b.batch_norm(x));
        return b.add(b.conv(sum, options), b.conv(sum, options));
      }
    }
  };
  return layers("random_wide_convolution_" + std::to_string(seed), shape, true, build);
}

Case random_network(uint64_t seed, bool training, const Shape& input) {
  const auto build = [seed](Builder& b, Value images) {
    Random random(seed);
    std::vector<Value> values = {images};
    for (int layer = 0; layer < 14; ++layer) {
      const Value x = values.back();
      const Value earlier = values[random.below(std::ssize(values))];
      const auto activate = [&](Value y) {
        return seed % 5 != 4 ? b.relu(y) : layer % 2 == 0 ? b.apply(Unary{Silu{}}, {y}) : layer_norm(b, y);
      };
      switch (random.below(9)) {
        case 0:
          values.push_back(b.conv(x, {.channels = 17, .kernel = 1 + random.below(3)}));
          break;
        case 1:
          values.push_back(b.batch_norm(x, {.gamma = random.below(2) == 0}));
          break;
        case 2:
          values.push_back(b.add(x, earlier));
          break;
        case 3:
          values.push_back(b.add(b.conv_norm(earlier, {.channels = 17}, {}), x));
          break;
        case 4: {
          const Value joined = b.concat({earlier, x, activate(b.conv(x, {.channels = 17}))});
          values.push_back(b.conv(random.below(2) == 0 ? joined : b.concat({b.batch_norm(joined), joined}),
                                  {.channels = 17}));
          break;
        }
        case 5:
          values.push_back(b.depthwise_conv(x, {.kernel = 3}));
          break;
        case 6:
          values.push_back(b.average_pool(x, {.kernel = 2, .stride = 1, .padding = Padding::kSame}));
          break;
        default:
          values.push_back(activate(x));
      }
    }
    return values.back();
  };
  return layers("random_network_" + std::to_string(seed), input, training, build);
}

}  // namespace cnnbench::engines
