#include "graph/ops/generic.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "graph/autodiff.h"

namespace cnnbench::graph {
namespace {

void expect_generic_inputs(const Types& inputs, size_t count) {
  expect_count(inputs, count);
  expect_floats(inputs);
  for (const TensorType& input : inputs) {
    if (input.shape.rank() > Strides::kMostAxes) {
      throw GraphError(formatted("takes up to {} axes, got {}", Strides::kMostAxes, input.to_string()));
    }
  }
}

void expect_distinct_axes(const std::vector<int>& axes, const Shape& x) {
  for (const int axis : axes) {
    if (axis < 0 || axis >= x.rank() || std::ranges::count(axes, axis) > 1) {
      throw GraphError(formatted("axis {} is named twice, or {} does not have it", axis, x.to_string()));
    }
  }
}

// The elements from one index to the next along that axis.
int64_t step_along(const Shape& shape, int axis) {
  return std::accumulate(shape.sizes().begin() + axis + 1, shape.sizes().end(), int64_t{1},
                         std::multiplies<>());
}

// With leading axes of size 1.
Shape padded_to_rank(const Shape& shape, int rank) {
  std::vector<int64_t> sizes = shape.sizes();
  sizes.insert(sizes.begin(), std::max(0, rank - shape.rank()), 1);
  return Shape(std::move(sizes));
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  std::vector<int64_t> sizes = padded_to_rank(a, b.rank()).sizes();
  const Shape other = padded_to_rank(b, a.rank());
  for (int axis = 0; axis < other.rank(); ++axis) {
    if (sizes[axis] != other[axis] && sizes[axis] != 1 && other[axis] != 1) {
      throw GraphError(formatted("{} and {} do not broadcast", a.to_string(), b.to_string()));
    }
    sizes[axis] = sizes[axis] == 1 ? other[axis] : sizes[axis];
  }
  return Shape(std::move(sizes));
}

Strides broadcast_strides(const Shape& from, const Shape& to) {
  const Shape padded = padded_to_rank(from, to.rank());
  Strides strides;
  for (int axis = 0; axis < to.rank(); ++axis) {
    strides.append(to[axis], padded[axis] == 1 ? 0 : step_along(padded, axis));
  }
  return strides;
}

Mapping broadcast_mapping(Formula formula, const Types& inputs, const Shape& output) {
  return {.formula = formula,
          .outputs = output.elements(),
          .a = broadcast_strides(inputs.front().shape, output),
          .b = broadcast_strides(inputs.back().shape, output)};
}

// The gradient of broadcasting from `shape`. A `factor` multiplies the gradient first.
Expr sum_to(Expr gradient, const Shape& shape, const std::optional<Expr>& factor = {}) {
  const Shape whole = gradient.shape();
  const Shape padded = padded_to_rank(shape, whole.rank());
  std::vector<int> axes;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (padded[axis] != whole[axis]) {
      axes.push_back(axis);
    }
  }
  if (factor && !axes.empty() && factor->shape() == whole) {
    gradient = gradient.then(Dot{axes}, *factor);
  } else {
    gradient = factor ? gradient * *factor : gradient;
    gradient = axes.empty() ? gradient : gradient.then(Reduce{.axes = axes});
  }
  return padded == shape ? gradient : gradient.then(Reshape{shape});
}

}  // namespace

std::string_view Unary::name() const {
  std::string_view found;
  function.visit([&](auto f) { found = f.kName; });
  return found;
}

Types Unary::infer(const Types& inputs) {
  expect_generic_inputs(inputs, 1);
  return inputs;
}

Mapping Unary::mapping(const Types& inputs) const {
  return broadcast_mapping({.kind = Formula::Kind::kFunction, .function = function}, inputs, inputs[0].shape);
}

void Unary::gradient(Backward& backward) const {
  backward.derive(0, UnaryGradient{function}, {backward.dy(), backward.input(0)});
}

std::string_view UnaryGradient::name() const {
  std::string_view found;
  function.visit([&]<typename Function>(Function /*f*/) {
    static const std::string kText = std::string(Function::kName) + "_gradient";
    found = kText;
  });
  return found;
}

Types UnaryGradient::infer(const Types& inputs) {
  expect_generic_inputs(inputs, 2);
  return Add::infer(inputs);
}

Mapping UnaryGradient::mapping(const Types& inputs) const {
  return broadcast_mapping({.kind = Formula::Kind::kGradient, .function = function}, inputs, inputs[0].shape);
}

std::string_view Binary::name() const {
  constexpr std::array kNames = {"broadcast_add", "subtract", "multiply", "divide"};
  return kNames.at(static_cast<size_t>(arithmetic));
}

Types Binary::infer(const Types& inputs) {
  expect_generic_inputs(inputs, 2);
  return {{broadcast_shape(inputs[0].shape, inputs[1].shape)}};
}

Mapping Binary::mapping(const Types& inputs) const {
  return broadcast_mapping({.kind = Formula::Kind::kArithmetic, .arithmetic = arithmetic}, inputs,
                           infer(inputs)[0].shape);
}

void Binary::gradient(Backward& backward) const {
  const auto expr = [&](Value value) { return Expr(backward.graph(), value); };
  const Expr dy = expr(backward.dy());
  for (const size_t index : {1, 0}) {
    if (!backward.wants(index)) {
      continue;
    }
    Expr full = dy;
    std::optional<Expr> factor;
    if (arithmetic == Arithmetic::kMultiply) {
      factor = expr(backward.input(1 - index));
    } else if (arithmetic == Arithmetic::kDivide) {  // da = dy / b, and db = -dy * y / b
      full = (index == 0 ? dy : dy * expr(backward.output(0))) / expr(backward.input(1));
    }
    const Expr sum = sum_to(full, backward.input_shape(index), factor);
    const bool negated =
        index == 1 && (arithmetic == Arithmetic::kSubtract || arithmetic == Arithmetic::kDivide);
    backward.give(index, (negated ? sum * -1.0F : sum).value());
  }
}

Types Broadcast::infer(const Types& inputs) const {
  expect_count(inputs, 1);
  if (Binary::infer({inputs[0], {shape}})[0].shape != shape) {
    throw GraphError(formatted("{} does not fit into {}", inputs[0].to_string(), shape.to_string()));
  }
  return {{shape}};
}

Mapping Broadcast::mapping(const Types& inputs) const { return broadcast_mapping({}, inputs, shape); }

void Broadcast::gradient(Backward& backward) {
  backward.give(0, sum_to({backward.graph(), backward.dy()}, backward.input_shape(0)).value());
}

Types Reshape::infer(const Types& inputs) const {
  expect_generic_inputs(inputs, 1);
  if (inputs[0].shape.elements() != shape.elements()) {
    throw GraphError(formatted("{} and {} differ in their number of elements", inputs[0].shape.to_string(),
                               shape.to_string()));
  }
  return {{shape}};
}

Mapping Reshape::mapping(const Types& inputs) { return broadcast_mapping({}, inputs, inputs[0].shape); }

void Reshape::gradient(Backward& backward) {
  backward.derive(0, Reshape{backward.input_shape(0)}, {backward.dy()});
}

Types Transpose::infer(const Types& inputs) const {
  expect_generic_inputs(inputs, 1);
  const Shape& x = expect_rank(inputs, 0, static_cast<int>(axes.size()));
  expect_distinct_axes(axes, x);
  std::vector<int64_t> sizes(axes.size());
  std::ranges::transform(axes, sizes.begin(), [&](int axis) { return x[axis]; });
  return {{Shape(std::move(sizes))}};
}

Mapping Transpose::mapping(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  Strides strides;
  for (const int axis : axes) {
    strides.append(x[axis], step_along(x, axis));
  }
  return {.outputs = x.elements(), .a = strides, .b = strides};
}

void Transpose::gradient(Backward& backward) const {
  Transpose inverse{axes};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    inverse.axes[axes[axis]] = axis;
  }
  backward.derive(0, inverse, {backward.dy()});
}

std::string_view Reduce::name() const {
  constexpr std::array kNames = {"reduce_sum", "reduce_mean", "reduce_mean_square", "reduce_max"};
  return kNames.at(static_cast<size_t>(kind));
}

Types Reduce::infer(const Types& inputs) const {
  expect_generic_inputs(inputs, 1);
  expect_distinct_axes(axes, inputs[0].shape);
  std::vector<int64_t> sizes = inputs[0].shape.sizes();
  for (const int axis : axes) {
    sizes[axis] = 1;
  }
  return {{Shape(std::move(sizes))}};
}

Contraction Reduce::contraction(const Types& inputs) const {
  const Shape& x = inputs[0].shape;
  Contraction work{.multiplies = kind == Kind::kMeanSquare, .maximum = kind == Kind::kMax};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool summed = std::ranges::count(axes, axis) > 0;
    (summed ? work.terms : work.outputs) *= x[axis];
    (summed ? work.a.summed : work.a.kept).append(x[axis], step_along(x, axis));
  }
  work.b = work.a;
  work.factor = kind == Kind::kSum || kind == Kind::kMax ? 1 : 1 / static_cast<float>(work.terms);
  return work;
}

void Reduce::gradient(Backward& backward) const {
  const Expr x(backward.graph(), backward.input(0));
  const Expr dy(backward.graph(), backward.dy());
  if (kind == Kind::kMax) {  // equal winners share the gradient
    const Expr won = (Expr(backward.graph(), backward.output(0)) - x).then(Unary{NotPositive{}});
    backward.give(0, (won * (dy / won.then(Reduce{.axes = axes}))).value());
    return;
  }
  const float factor = contraction({{x.shape()}}).factor;
  const Expr dx = kind == Kind::kMeanSquare
                      ? x * (dy * (2 * factor))
                      : (kind == Kind::kSum ? dy : dy * factor).then(Broadcast{x.shape()});
  backward.give(0, dx.value());
}

Types Dot::infer(const Types& inputs) const { return Reduce{.axes = axes}.infer(Add::infer(inputs)); }

Contraction Dot::contraction(const Types& inputs) const {
  Contraction work = Reduce{.axes = axes}.contraction(inputs);
  work.multiplies = true;
  return work;
}

void Resample::Taps::add(int64_t source, double weight) {
  sources.push_back(static_cast<int32_t>(source));
  weights.push_back(static_cast<float>(weight));
}

Resample::Taps Resample::Taps::transposed() const {
  std::vector<std::vector<std::pair<int64_t, float>>> readers(inputs);
  for (int64_t position = 0; position < outputs(); ++position) {
    for (int32_t tap = starts[position]; tap < starts[position + 1]; ++tap) {
      readers[sources[tap]].emplace_back(position, weights[tap]);
    }
  }
  Taps turned{.inputs = outputs()};
  for (const auto& of_source : readers) {
    for (const auto& [position, weight] : of_source) {
      turned.add(position, weight);
    }
    turned.close_position();
  }
  return turned;
}

Resample::Taps Resample::Taps::picking(int64_t inputs, std::span<const int64_t> sources) {
  Taps taps{.inputs = inputs};
  for (const int64_t source : sources) {
    if (source >= 0) {
      taps.add(source, 1);
    }
    taps.close_position();
  }
  return taps;
}

Resample Resample::of(int axis, Taps taps) {
  return {.axis = axis, .taps = std::make_shared<const Taps>(std::move(taps))};
}

int64_t Resample::inner_elements(const Shape& x) const { return step_along(x, axis); }

Types Resample::infer(const Types& inputs) const {
  expect_generic_inputs(inputs, 1);
  expect_distinct_axes({axis}, inputs[0].shape);
  std::vector<int64_t> sizes = inputs[0].shape.sizes();
  const auto is_inside = [&](int32_t source) { return source >= 0 && source < sizes[axis]; };
  if (taps->inputs != sizes[axis] || !std::ranges::all_of(taps->sources, is_inside)) {
    throw GraphError(formatted("its taps do not fit axis {} of {}", axis, inputs[0].to_string()));
  }
  sizes[axis] = taps->outputs();
  return {{Shape(std::move(sizes))}};
}

void Resample::gradient(Backward& backward) const {
  backward.derive(0, of(axis, taps->transposed()), {backward.dy()});
}

Constant Constant::of(Shape shape, std::vector<float> values) {
  return {.shape = std::move(shape), .values = std::make_shared<const std::vector<float>>(std::move(values))};
}

Types Constant::infer(const Types& inputs) const {
  expect_count(inputs, 0);
  if (const int64_t count = values ? std::ssize(*values) : 0; count != shape.elements()) {
    throw GraphError(formatted("{} needs {} values, got {}", shape.to_string(), shape.elements(), count));
  }
  return {{shape}};
}

Types Gather::infer(const Types& inputs) {
  expect_count(inputs, 2);
  const Shape& table = expect_channels(inputs, 0);
  expect_types(inputs, {{table}, {inputs[1].shape, ElementType::kInt32}});
  std::vector<int64_t> sizes = inputs[1].shape.sizes();
  sizes.insert(sizes.end(), table.sizes().begin() + 1, table.sizes().end());
  return {{Shape(std::move(sizes))}};
}

void Gather::gradient(Backward& backward) {
  backward.derive(0, GatherGradient{backward.input_shape(0)}, {backward.dy(), backward.input(1)});
}

Types GatherGradient::infer(const Types& inputs) const {
  expect_count(inputs, 2);
  expect_types({inputs[0]}, Gather::infer({{table}, inputs[1]}));
  return {{table}};
}

}  // namespace cnnbench::graph
