#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "models/onnx/rules.h"

// Matrix products, norms, softmax, attention and dropout.

namespace cnnbench::models::onnx {
namespace {

constexpr Use kNormUse{.part = Variable::Part::kNorm};

Axes axes_from(int first, int rank) {
  Axes axes(std::max(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// A tensor as a matrix whose columns are some of its axes. Rows and columns each keep the order that they
// have.
struct Matrix {
  Matrix(Tensors& owner, Ref x, const Axes& axes)
      : tensors(owner), layout(x->layout.with_innermost(axes)), columns(layout.only(axes)) {
    require_within_example(x, axes);
    value = tensors.value_of(x, layout, tensors.rows_shape(x, layout, columns.shape().elements()));
  }

  // A number for each column, from a tensor that has those axes' sizes, or that broadcasts to them.
  Value for_columns(Ref numbers, Use use) const {
    const Shape shape = columns.shape();
    if (numbers->batched) {
      throw Refusal("its scale, bias or statistics depend on the images");
    }
    numbers = numbers->shape.elements() == shape.elements() ? reshaped(tensors, numbers, shape)
                                                            : expanded(tensors, numbers, shape);
    return tensors.value_of(numbers, columns, {shape.elements()}, use);
  }

  Tensors& tensors;
  Layout layout;
  Layout columns;
  Value value;
};

// x[..., K] times weights[K, M]. With several rows for each example it is a 1x1 convolution, for which the
// engines have their best kernels and fusions.
Ref dense(Tensors& tensors, Ref x, Ref weights) {
  const int last = x->rank() - 1;
  const Matrix rows(tensors, x, {last});
  const int64_t ins = weights->shape[0];
  const int64_t outs = weights->shape[1];
  Factors depth = rows.columns.factors(last);
  std::ranges::for_each(depth, [&](Factor& factor) { factor.step *= outs; });
  const Layout layout = Layout::of({depth, {{.size = outs, .step = 1}}});
  Builder& builder = tensors.builder();
  const Shape shape = builder.shape(rows.value);
  Value product;
  if (x->shape.elements() == ins) {
    const Value flat = tensors.reshaped(rows.value, {tensors.examples(x), ins});
    product = builder.apply(MatMul{}, {flat, tensors.value_of(weights, layout, {ins, outs})});
  } else {
    const ConvGeometry geometry{.batch = shape[0],
                                .in_channels = ins,
                                .out_channels = outs,
                                .window = make_window(shape, 1, 1, Padding::kValid)};
    product = builder.apply(Conv{geometry},
                            {rows.value, tensors.value_of(weights, layout, geometry.kernel_shape())});
  }
  return tensors.computed(product, rows.layout.with_new_innermost(last, outs), x);
}

Ref batched_product(Tensors& tensors, Ref a, Ref b) {
  const int rank = std::max(a->rank(), b->rank());
  Ref factors[] = {with_rank(tensors, a, rank), with_rank(tensors, b, rank)};
  const Ref like = factors[a->batched ? 0 : 1];
  std::vector<int64_t> leading(rank, 1);
  for (int axis = 0; axis < rank - 2; ++axis) {
    leading[axis] = std::max(tensors.file_shape(factors[0])[axis], tensors.file_shape(factors[1])[axis]);
  }
  std::vector<Value> values;
  bool turned[2] = {};
  for (Ref& x : factors) {
    require_within_example(x, {rank - 2, rank - 1});
    if (x->batched && x->place != like->place) {
      throw MixesExamples();
    }
    std::vector<int64_t> wanted = leading;
    if (like->place && !x->batched) {
      x = for_one_example(tensors, x, like->place);
      wanted[like->place->axis] /= tensors.file_batch();
    }
    x = expanded(tensors, x, Shape(wanted));
    const bool is_turned = turned[values.size()] = x->layout.step_of(rank - 2) < x->layout.step_of(rank - 1);
    Axes order = axes_from(0, rank);
    if (is_turned) {
      std::swap(order[rank - 2], order[rank - 1]);
    }
    const int64_t height = x->shape[order[rank - 2]];
    const int64_t width = x->shape[order[rank - 1]];
    const Shape shape{tensors.examples(like), x->shape.elements() / (height * width), height, width};
    const Layout layout = Layout::ordered(x->shape, order);
    values.push_back(like->batched ? tensors.batched_value_of(x, layout, shape)
                                   : tensors.value_of(x, layout, shape));
  }
  const Value product =
      tensors.builder().apply(BatchMatMul{{.transpose_a = turned[0], .transpose_b = turned[1]}}, values);
  return tensors.computed(product, Layout::row_major(factors[0]->shape.with_channels(b->shape.channels())),
                          like);
}

Ref multiplied(Tensors& tensors, Ref a, Ref b) {
  const Shape left = tensors.file_shape(a);
  const Shape right = tensors.file_shape(b);
  if (left.rank() == 0 || right.rank() == 0 || left.elements() * right.elements() == 0 ||
      left.channels() != right[std::max(right.rank() - 2, 0)]) {
    throw Refusal(
        formatted("the shapes {} and {} cannot be multiplied", left.to_string(), right.to_string()));
  }
  if (left.rank() == 1 ||
      right.rank() == 1) {  // a vector counts as a matrix, whose extra axis is then dropped
    const Ref product = left.rank() == 1 ? multiplied(tensors, with_rank(tensors, a, 2), b)
                                         : multiplied(tensors, a, reshaped(tensors, b, {right[0], 1}));
    std::vector<int64_t> sizes = tensors.file_shape(product).sizes();
    sizes.erase(sizes.end() - (left.rank() == 1 && right.rank() > 1 ? 2 : 1));
    return reshaped(tensors, product, Shape(sizes));
  }
  if (!b->batched && b->rank() == 2) {
    return dense(tensors, a, b);
  }
  if (!a->batched && a->rank() == 2) {
    return swapped_last_axes(tensors,
                             dense(tensors, swapped_last_axes(tensors, b), swapped_last_axes(tensors, a)));
  }
  return batched_product(tensors, a, b);
}

Refs gemm_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const auto factor = [&](size_t index, std::string_view flag) {
    if (call.input(index)->rank() != 2) {
      throw Refusal(formatted("it needs matrices, and has the shape {}",
                              tensors.file_shape(call.input(index)).to_string()));
    }
    return call.integer(flag, 0) != 0 ? swapped_last_axes(tensors, call.input(index)) : call.input(index);
  };
  const auto scaled = [&](Ref x, std::string_view name) {
    return binary(tensors, Arithmetic::kMultiply, x, tensors.scalar(call.real(name, 1)));
  };
  const Ref product = scaled(multiplied(tensors, factor(0, "transA"), factor(1, "transB")), "alpha");
  if (!call.has(2)) {
    return {product};
  }
  // A single bias is trained too, so it must not look like a single number.
  const Ref bias = call.input(2)->weight && call.input(2)->shape.elements() == 1
                       ? tensors.in_row_major(call.input(2))
                       : call.input(2);
  return {binary(tensors, Arithmetic::kAdd, product, scaled(bias, "beta"))};
}

Ref softmax_of(Tensors& tensors, Ref x, int axis) {
  const Matrix rows(tensors, x, {axis});
  return tensors.computed(tensors.builder().apply(Softmax{}, {rows.value}), rows.layout, x);
}

Refs softmax_rule(const Call& call) {
  return {softmax_of(call.tensors, call.input(0), axis_of(call.integer("axis", -1), call.input(0)->rank()))};
}

Refs log_softmax_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref x = call.input(0);
  const Axes axes = {axis_of(call.integer("axis", -1), x->rank())};
  const Ref shifted =
      binary(tensors, Arithmetic::kSubtract, x, reduced(tensors, Reduce::Kind::kMax, x, axes));
  const Ref sum = reduced(tensors, Reduce::Kind::kSum, unary(tensors, Unary{Exp{}}, shifted), axes);
  return {binary(tensors, Arithmetic::kSubtract, shifted, unary(tensors, Unary{Log{}}, sum))};
}

Refs response_norm_rule(const Call& call) {
  constexpr int64_t kMostChannelsSummed = 255;
  const Ref x = call.input(0);
  const int64_t size = call.integer("size");
  if (size < 1 || size > kMostChannelsSummed) {
    throw Refusal(formatted("its size must be from 1 to {}", kMostChannelsSummed));
  }
  const float alpha = call.real("alpha", 1e-4F) / static_cast<float>(size);
  const float beta = call.real("beta", 0.75F);
  const float bias = call.real("bias", 1);
  const Matrix rows(call.tensors, x, {axis_of(1, x->rank())});
  if (rows.columns.factors(1).size() > 1) {
    throw Refusal("it follows a shuffle of the channels");
  }
  const Expr pixels(call.tensors.graph(), rows.value);
  if (size % 2 == 1 && beta == 0.75F && bias == 1) {
    const Expr y = pixels.then(LocalResponseNorm{.radius = size / 2, .alpha = alpha});
    return {call.tensors.computed(y.value(), rows.layout, x)};
  }
  Resample::Taps neighbours{.inputs = x->shape[1]};
  call.tensors.reserve_numbers(neighbours.inputs * size);
  for (int64_t channel = 0; channel < neighbours.inputs; ++channel) {
    const int64_t end = std::min(channel + size / 2 + 1, neighbours.inputs);
    for (int64_t other = std::max<int64_t>(channel - (size - 1) / 2, 0); other < end; ++other) {
      neighbours.add(other, alpha);
    }
    neighbours.close_position();
  }
  const Expr base = (pixels * pixels).then(Resample::of(pixels.shape().rank() - 1, neighbours)) + bias;
  const Expr y = pixels * (base.then(Unary{Log{}}) * -beta).then(Unary{Exp{}});
  return {call.tensors.computed(y.value(), rows.layout, x)};
}

float epsilon_of(const Call& call) {
  const float epsilon = call.real("epsilon", 1e-5F);
  if (!(epsilon >= 0)) {
    throw Refusal(formatted("its epsilon is {}", epsilon));
  }
  return epsilon;
}

Refs batch_norm_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref x = call.input(0);
  const Matrix rows(tensors, x, {axis_of(1, x->rank())});
  std::array<Value, 4> variables;
  for (size_t index = 1; index <= variables.size(); ++index) {
    const Ref given = call.input(index);
    const bool is_statistic = index > 2;
    if (given->shape.elements() != x->shape[1] ||
        (is_statistic && (!given->weight || given->weight->variable))) {
      throw Refusal(formatted("its input {} must be an initializer with a number for each of {} channels",
                              index, x->shape[1]));
    }
    variables[index - 1] =
        rows.for_columns(given, is_statistic ? Use{.role = Variable::Role::kStatistic} : kNormUse);
  }
  const NormOptions options{.decay = call.real("momentum", 0.9F), .epsilon = epsilon_of(call)};
  return {tensors.computed(tensors.builder().batch_norm(rows.value, variables, options), rows.layout, x)};
}

Refs layer_norm_rule(const Call& call) {
  const Ref x = call.input(0);
  const Axes axes = axes_from(axis_of(call.integer("axis", -1), x->rank()), x->rank());
  return {layer_normalized(call.tensors, x, axes, call.input(1),
                           call.has(2) ? call.input(2) : call.tensors.scalar(0), epsilon_of(call))};
}

// The scale and the bias have a number for each position of axis 1.
Ref with_affine_map(const Call& call, Ref x) {
  Tensors& tensors = call.tensors;
  std::vector<int64_t> sizes(x->rank() - 1, 1);
  sizes[0] = x->shape[1];
  x = binary(tensors, Arithmetic::kMultiply, x, reshaped(tensors, call.input(1), Shape(sizes)), kNormUse);
  return binary(tensors, Arithmetic::kAdd, x, reshaped(tensors, call.input(2), Shape(sizes)), kNormUse);
}

Refs instance_norm_rule(const Call& call) {
  const Ref x = call.input(0);
  require_within_example(x, {axis_of(1, x->rank())});
  return {with_affine_map(call, standardized(call.tensors, x, axes_from(2, x->rank()), epsilon_of(call)))};
}

Refs group_norm_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Shape shape = tensors.file_shape(call.input(0));
  const int64_t groups = call.integer("num_groups");
  if (shape.rank() < 2 || groups < 1 || shape.elements() == 0 || shape[1] % groups != 0) {
    throw Refusal(
        formatted("{} groups do not divide the channels of the shape {}", groups, shape.to_string()));
  }
  const Ref grouped =
      reshaped(tensors, call.input(0), {shape[0], groups, shape.elements() / shape[0] / groups});
  const Ref y = standardized(tensors, grouped, {2}, epsilon_of(call));
  // Up to opset 20 the scale and the bias are for each group.
  return {call.input(1)->shape.elements() == shape[1] ? with_affine_map(call, reshaped(tensors, y, shape))
                                                      : reshaped(tensors, with_affine_map(call, y), shape)};
}

// [examples, heads, tokens, features], from that or from [examples, tokens, heads * features].
Ref by_heads(const Call& call, size_t index, std::string_view heads) {
  Tensors& tensors = call.tensors;
  const Ref x = call.input(index);
  const Shape shape = tensors.file_shape(x);
  if ((shape.rank() != 3 && shape.rank() != 4) || shape.elements() == 0) {
    throw Refusal(formatted("it needs three or four axes with elements, and has {}", shape.to_string()));
  }
  if (shape.rank() == 4) {
    return x;
  }
  const int64_t count = std::max<int64_t>(call.integer(heads), 1);
  return transposed(tensors, reshaped(tensors, x, {shape[0], shape[1], count, shape[2] / count}),
                    {0, 2, 1, 3});
}

// In grouped-query attention, neighbouring heads share their keys and values.
Ref for_each_head(Tensors& tensors, Ref x, int64_t heads) {
  const int64_t own = tensors.file_shape(x)[1];
  if (heads % own != 0) {
    throw Refusal(formatted("{} heads cannot share the keys and values of {}", heads, own));
  }
  tensors.reserve_numbers(heads);
  std::vector<int64_t> positions(heads);
  for (int64_t head = 0; head < heads; ++head) {
    positions[head] = head / (heads / own);
  }
  return picked(tensors, x, 1, positions);
}

Refs attention_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref mask = call.has(3) ? call.input(3) : nullptr;
  if ((mask != nullptr && !is_float(mask->type)) || call.has(4) || call.has(5) || call.has(6) ||
      call.integer("is_causal", 0) != 0 || call.real("softcap", 0) != 0) {
    throw Refusal("cnnbench has it without a boolean mask, a cache, causality or a soft cap");
  }
  const Ref queries = by_heads(call, 0, "q_num_heads");
  const int64_t heads = tensors.file_shape(queries)[1];
  const Ref keys = for_each_head(tensors, by_heads(call, 1, "kv_num_heads"), heads);
  const Ref values = for_each_head(tensors, by_heads(call, 2, "kv_num_heads"), heads);
  const float scale = call.real("scale", 1 / std::sqrt(static_cast<float>(queries->shape[3])));
  Ref y = mask == nullptr ? attended(tensors, queries, keys, values, scale) : nullptr;
  if (y == nullptr) {  // the graph's op takes no mask, and no weights as queries, keys or values
    const Ref scaled = binary(tensors, Arithmetic::kMultiply, queries, tensors.scalar(scale));
    Ref scores = multiplied(tensors, scaled, swapped_last_axes(tensors, keys));
    scores = mask != nullptr ? binary(tensors, Arithmetic::kAdd, scores, mask) : scores;
    y = multiplied(tensors, softmax_of(tensors, scores, scores->rank() - 1), values);
  }
  if (y->rank() != 4) {
    throw Refusal("its mask has over four axes");
  }
  const Shape shape = tensors.file_shape(y);
  return {call.input(0)->rank() == 4 ? y
                                     : reshaped(tensors, transposed(tensors, y, {0, 2, 1, 3}),
                                                {shape[0], shape[2], shape[1] * shape[3]})};
}

// Whether it drops depends on the run, not on the mode in which the file was exported.
Refs dropout_rule(const Call& call) {
  Tensors& tensors = call.tensors;
  const Ref x = call.input(0);
  const double ratio = call.has(1) ? tensors.number(call.input(1)) : 0.5;
  if (!(ratio >= 0 && ratio < 1)) {
    throw Refusal(formatted("its ratio is {}", ratio));
  }
  if (ratio == 0 || !x->value || !tensors.builder().is_training()) {
    return {x};
  }
  const Value dropped = tensors.builder().dropout(*x->value, static_cast<float>(1 - ratio));
  return {dropped == *x->value ? x : tensors.computed(dropped, x->layout, x)};
}

constexpr Rule kLayerRules[] = {
    {"Attention", attention_rule,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"BatchNormalization", batch_norm_rule, "epsilon momentum training_mode"},
    {"Dropout", dropout_rule, "seed"},
    {"Gemm", gemm_rule, "alpha beta transA transB"},
    {"GroupNormalization", group_norm_rule, "epsilon num_groups stash_type"},
    {"InstanceNormalization", instance_norm_rule, "epsilon"},
    {"LayerNormalization", layer_norm_rule, "axis epsilon stash_type"},
    {"LogSoftmax", log_softmax_rule, "axis"},
    {"LRN", response_norm_rule, "alpha beta bias size"},
    {"MatMul", [](const Call& call) { return Refs{multiplied(call.tensors, call.input(0), call.input(1))}; }},
    {"Softmax", softmax_rule, "axis"},
};

}  // namespace

std::span<const Rule> layer_rules() { return kLayerRules; }

Ref swapped_last_axes(Tensors& tensors, Ref x) {
  Axes order = axes_from(0, x->rank());
  std::swap(order.at(x->rank() - 2), order.back());
  return transposed(tensors, x, order);
}

Ref layer_normalized(Tensors& tensors, Ref x, const Axes& axes, Ref gamma, Ref beta, float epsilon) {
  const Matrix rows(tensors, x, axes);
  const Value scale = rows.for_columns(gamma, kNormUse);
  const Value shift = rows.for_columns(beta, kNormUse);
  return tensors.computed(tensors.builder().apply(LayerNorm{epsilon}, {rows.value, scale, shift}),
                          rows.layout, x);
}

Ref attended(Tensors& tensors, Ref queries, Ref keys, Ref values, double scale) {
  const int rank = queries->rank();
  const auto suits = [&](Ref x) {
    return x->rank() == rank && x->batched && x->place == queries->place &&
           !(x->place && x->place->axis >= rank - 2) &&
           std::equal(x->shape.sizes().begin(), x->shape.sizes().end() - 2, queries->shape.sizes().begin());
  };
  if (rank < 3 || !suits(queries) || !suits(keys) || !suits(values) ||
      keys->shape != values->shape.with_channels(queries->shape.channels())) {
    return nullptr;
  }
  const int64_t heads = queries->shape[rank - 3];
  Axes order = axes_from(0, rank);
  std::swap(order[rank - 3], order[rank - 2]);
  std::vector<Value> inputs;
  for (const Ref x : {queries, keys, values}) {
    const int64_t tokens = x->shape[rank - 2];
    const int64_t channels = heads * x->shape.channels();
    const Layout layout = Layout::ordered(x->shape, order);
    const Shape present = tensors.rows_shape(x, layout, channels);
    const int64_t examples = tensors.examples(x) * x->shape.elements() / (tokens * channels);
    const Shape shape = inputs.size() == 2       ? tensors.builder().shape(inputs[1]).with_channels(channels)
                        : present[0] == examples ? present
                                                 : Shape{examples, tokens, 1, channels};
    inputs.push_back(tensors.value_of(x, layout, shape));
  }
  const Value y =
      tensors.builder().apply(Attention{.heads = heads, .scale = static_cast<float>(scale)}, inputs);
  return tensors.computed(y, Layout::ordered(queries->shape.with_channels(values->shape.channels()), order),
                          queries);
}

}  // namespace cnnbench::models::onnx
