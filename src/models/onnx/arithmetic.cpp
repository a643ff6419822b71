#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.h"
#include "models/onnx/rules.h"

// Arithmetic by element, and reductions. Each runs on the data in whatever order that lies.

namespace cnnbench::models::onnx {
namespace {

Shape broadcast_together(const Shape& a, const Shape& b) {
  std::vector<int64_t> sizes = (a.rank() > b.rank() ? a : b).sizes();
  const Shape& shorter = a.rank() > b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = sizes[sizes.size() - shorter.rank() + axis];
    if (size != shorter[axis] && size != 1 && shorter[axis] != 1) {
      throw Refusal(formatted("the shapes {} and {} do not broadcast", a.to_string(), b.to_string()));
    }
    size = size == 1 ? shorter[axis] : size;
  }
  return formats::checked_onnx_shape(std::move(sizes));
}

Axes unit_axes(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) {
      axes.push_back(axis);
    }
  }
  return axes;
}

// A tensor that broadcasts to a whole one of the same rank.
struct Part {
  Shape shape;
  int64_t examples = 1;
};

// Shapes for the values of a whole tensor and of two parts of it, such that NumPy's rules broadcast them
// rightly. The whole's is `preferred` if that can be, which saves a Reshape.
std::array<Shape, 3> aligned_shapes(const Layout& whole, int64_t examples, const std::array<Part, 2>& parts,
                                    const Shape& preferred) {
  struct Run {
    int64_t size;
    std::array<bool, 2> in_part;
  };
  std::vector<Run> runs = {{examples, {parts[0].examples > 1, parts[1].examples > 1}}};
  for (const auto [axis, size] : whole.in_memory_order()) {
    const std::array in_part = {parts[0].shape[axis] > 1, parts[1].shape[axis] > 1};
    if (runs.size() > 1 && runs.back().in_part == in_part) {
      runs.back().size *= size;
    } else {
      runs.push_back({size, in_part});
    }
  }

  std::vector<Run> cut;
  std::vector<Run> left = runs;
  auto next = left.begin();
  for (const int64_t size : preferred.sizes()) {
    next = std::find_if(next, left.end(), [](const Run& run) { return run.size > 1; });
    if (size > 1 && (next == left.end() || next->size % size != 0)) {
      break;
    }
    cut.push_back({size, size > 1 ? next->in_part : std::array{false, false}});
    if (size > 1) {
      next->size /= size;
    }
  }
  if (std::ssize(cut) == preferred.rank() && preferred.elements() == examples * whole.shape().elements()) {
    runs = cut;
  } else if (runs.size() < 4) {
    runs.insert(runs.end() - (runs.size() > 1 ? 1 : 0), 4 - runs.size(), Run{1, {false, false}});
  }

  std::array<std::vector<int64_t>, 3> sizes;
  for (const Run& run : runs) {
    sizes[0].push_back(run.size);
    sizes[1].push_back(run.in_part[0] ? run.size : 1);
    sizes[2].push_back(run.in_part[1] ? run.size : 1);
  }
  return {Shape(sizes[0]), Shape(sizes[1]), Shape(sizes[2])};
}

Layout grown(Layout layout, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    layout = layout.factors(axis).empty() ? layout.with_size(axis, shape[axis]) : layout;
  }
  return layout;
}

// Whether the operand changes nothing, as do the biases of zero that exporters give convolutions.
bool is_neutral(Tensors& tensors, Arithmetic arithmetic, Ref x) {
  const double neutral = arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kSubtract ? 0 : 1;
  return is_fixed(tensors, x) &&
         std::ranges::all_of(*tensors.folded(x)->constant, [&](double number) { return number == neutral; });
}

// The value and the axes for a reduction.
std::pair<Value, Axes> to_reduce(Tensors& tensors, Ref x, const Axes& axes) {
  require_within_example(x, axes);
  const Part kept{x->layout.without(axes).shape(), tensors.examples(x)};
  const auto [whole, part, same] =
      aligned_shapes(x->layout, kept.examples, {kept, kept}, tensors.present_shape(x));
  Axes summed;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (whole[axis] != part[axis]) {
      summed.push_back(axis);
    }
  }
  return {tensors.value_of(x, x->layout, whole), summed};
}

}  // namespace

Ref fold(Tensors& tensors, const Refs& operands, OnnxType type, const Fold& function) {
  Shape shape;
  std::vector<std::vector<double>> numbers;
  for (const Ref operand : operands) {
    shape = broadcast_together(shape, operand->shape);
    numbers.push_back(tensors.numbers(operand));
  }
  tensors.reserve_numbers(shape.elements());
  std::vector<double> results(shape.elements());
  std::vector<double> arguments(operands.size());
  for (int64_t index = 0; index < std::ssize(results); ++index) {
    for (size_t which = 0; which < operands.size(); ++which) {
      const Shape& own = operands[which]->shape;
      int64_t offset = 0;
      int64_t step = 1;
      int64_t rest = index;
      for (int from_end = 1; from_end <= own.rank(); ++from_end) {
        const int64_t size = shape[shape.rank() - from_end];
        offset += own[own.rank() - from_end] > 1 ? rest % size * step : 0;
        step *= own[own.rank() - from_end];
        rest /= size;
      }
      arguments[which] = numbers[which][offset];
    }
    results[index] = function(arguments);
  }
  return tensors.constant(shape, std::move(results), type);
}

bool is_fixed(Tensors& tensors, Ref x) { return x->constant || single_number(tensors, x); }

Ref fold_axes(Tensors& tensors, Ref x, const Axes& axes, const Fold& function) {
  const Shape kept = x->layout.without(axes).shape();
  Axes order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int axis) { return std::ranges::count(axes, axis) == 0; });
  const std::vector<double> numbers = tensors.numbers(transposed(tensors, tensors.folded(x), order));
  if (numbers.empty()) {
    throw Refusal("its input has no elements");
  }
  const size_t terms = numbers.size() / kept.elements();
  std::vector<double> results;
  for (size_t first = 0; first < numbers.size(); first += terms) {
    results.push_back(function(std::span(numbers).subspan(first, terms)));
  }
  return tensors.constant(kept, std::move(results), x->type);
}

std::optional<double> single_number(Tensors& tensors, Ref x) {
  return (x->constant || x->weight) && x->shape.elements() == 1 ? std::optional(tensors.number(x))
                                                                : std::nullopt;
}

void require_within_example(Ref x, const Axes& axes) {
  if (x->place && std::ranges::count(axes, x->place->axis) > 0) {
    if (x->place->axis > 0) {  // as when a reshape has a batch of 1 baked in
      throw Refusal("an earlier reshape has moved the batch into an axis that it works along");
    }
    throw MixesExamples();
  }
}

Ref unary(Tensors& tensors, const Op& op, Ref x) {
  if (is_fixed(tensors, x)) {
    const auto* relu = std::get_if<Relu>(&op);
    const Formula formula{
        .kind = Formula::Kind::kFunction,
        .function = relu != nullptr ? UnaryFunction(Clip{0, relu->cap}) : std::get<Unary>(op).function};
    return fold(tensors, {x}, x->type, [&](auto a) { return formula(a[0], a[0]); });
  }
  const Value value = tensors.value_of(x, x->layout, tensors.present_shape(x));
  return tensors.computed(tensors.builder().apply(op, {value}), x->layout, x);
}

Ref binary(Tensors& tensors, Arithmetic arithmetic, Ref a, Ref b, Use use) {
  if (is_fixed(tensors, a) && is_fixed(tensors, b)) {
    const Formula formula{.kind = Formula::Kind::kArithmetic, .arithmetic = arithmetic};
    return fold(tensors, {a, b}, a->type, [&](auto x) { return formula(x[0], x[1]); });
  }
  const Shape file_shape = broadcast_together(tensors.file_shape(a), tensors.file_shape(b));
  const bool commutes = arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kMultiply;
  // The operand that sets the order is the largest, and of equals the latest, whose kernel can take the op
  // in.
  const auto weight_of = [&](Ref x) { return std::tuple(x->batched, x->shape.elements(), x->value); };
  if (commutes && weight_of(a) < weight_of(b)) {
    std::swap(a, b);
  }
  if (tensors.file_shape(a) == file_shape && is_neutral(tensors, arithmetic, b)) {
    return a;
  }

  std::array operands = {a, b};
  for (Ref& operand : operands) {
    operand =
        with_rank(tensors, is_fixed(tensors, operand) ? tensors.folded(operand) : operand, file_shape.rank());
  }
  const Ref like = operands[operands[0]->batched ? 0 : 1];
  for (Ref& operand : operands) {
    if (operand->batched && operand->place != like->place) {
      throw MixesExamples();
    }
    operand = for_one_example(tensors, operand, like->place);
  }
  const Shape shape = broadcast_together(operands[0]->shape, operands[1]->shape);
  const Ref lead = operands[weight_of(operands[0]) < weight_of(operands[1]) ? 1 : 0];
  const Layout layout = grown(lead->layout, shape);
  const auto part_of = [&](Ref x) { return Part{x->shape, tensors.examples(x)}; };
  auto [whole, first, second] =
      aligned_shapes(layout, tensors.examples(like), {part_of(operands[0]), part_of(operands[1])},
                     tensors.present_shape(lead));

  Op op = Binary{arithmetic};
  if (first == whole && second.elements() == whole.channels() && second.channels() == whole.channels() &&
      !operands[1]->batched) {
    second = {whole.channels()};
    op = arithmetic == Arithmetic::kAdd ? Op(BiasAdd{}) : op;
    use.part = arithmetic == Arithmetic::kAdd && use.part == Variable::Part::kWeights ? Variable::Part::kBias
                                                                                      : use.part;
  } else if (first == second && arithmetic == Arithmetic::kAdd) {
    op = Add{};
  }
  const Value left = tensors.value_of(operands[0], layout.without(unit_axes(operands[0]->shape)), first, use);
  const Value right =
      tensors.value_of(operands[1], layout.without(unit_axes(operands[1]->shape)), second, use);
  return tensors.computed(tensors.builder().apply(op, {left, right}), layout, like);
}

Ref expanded(Tensors& tensors, Ref x, const Shape& file_shape) {
  std::vector<int64_t> sizes = broadcast_together(tensors.file_shape(x), file_shape).sizes();
  if (x->constant) {
    const Shape shape(sizes);
    tensors.reserve_numbers(shape.elements());
    const Ref zeros = tensors.constant(shape, std::vector<double>(shape.elements()));
    return fold(tensors, {x, zeros}, x->type, [](auto a) { return a[0]; });
  }
  x = with_rank(tensors, x, static_cast<int>(sizes.size()));
  if (x->place) {
    sizes[x->place->axis] /= tensors.file_batch();
  }
  if (x->shape.sizes() == sizes) {
    return x;
  }
  const Layout layout = grown(x->layout, Shape(sizes));
  const Part part{x->shape, tensors.examples(x)};
  const auto [whole, own, same] = aligned_shapes(layout, part.examples, {part, part}, {});
  return tensors.computed(tensors.builder().apply(Broadcast{whole}, {tensors.value_of(x, x->layout, own)}),
                          layout, x);
}

Ref reduced(Tensors& tensors, Reduce::Kind kind, Ref x, const Axes& axes) {
  if (x->constant) {
    return fold_axes(tensors, x, axes, [&](auto terms) {
      const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
      return kind == Reduce::Kind::kMax   ? std::ranges::max(terms)
             : kind == Reduce::Kind::kSum ? sum
                                          : sum / static_cast<double>(terms.size());
    });
  }
  const auto [value, summed] = to_reduce(tensors, x, axes);
  const Value result =
      summed.empty() ? value : tensors.builder().apply(Reduce{.kind = kind, .axes = summed}, {value});
  return tensors.computed(result, x->layout.without(axes), x);
}

Ref standardized(Tensors& tensors, Ref x, const Axes& axes, float epsilon) {
  const auto [value, summed] = to_reduce(tensors, x, axes);
  return tensors.computed(standardize(Expr(tensors.graph(), value), summed, epsilon).y.value(), x->layout, x);
}

}  // namespace cnnbench::models::onnx
