#include "models/onnx/tensors.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "models/onnx/rules.h"

namespace cnnbench::models::onnx {
namespace {

std::vector<double> walked(const std::vector<double>& numbers, const Factors& walk) {
  std::vector<double> result(numbers.size());
  for (int64_t index = 0; index < std::ssize(result); ++index) {
    int64_t rest = index;
    int64_t offset = 0;
    for (const Factor factor : std::views::reverse(walk)) {
      offset += rest % factor.size * factor.step;
      rest /= factor.size;
    }
    result[index] = numbers[offset];
  }
  return result;
}

// Exporters keep PyTorch's names where they can: "layer1.0.conv1.weight" is of the layer "layer1.0.conv1".
std::string layer_of_weight(const std::string& name, const std::string& node_name) {
  for (const std::string_view ending : {".weight", ".bias", ".running_mean", ".running_var"}) {
    if (name.ends_with(ending) && name.size() > ending.size()) {
      return name.substr(0, name.size() - ending.size());
    }
  }
  return node_name.empty() ? name : node_name;
}

bool same_walk(const Factors& a, const Factors& b) {
  return std::ranges::equal(a, b, [](Factor x, Factor y) { return x.size == y.size && x.step == y.step; });
}

// Where a variable holds each of its stored elements.
Layout variable_layout(const Factors& walk) {
  std::vector<std::pair<int64_t, Factor>> by_stored_step;
  int64_t step = 1;
  for (const Factor factor : std::views::reverse(walk)) {
    by_stored_step.emplace_back(-factor.step, Factor{.size = factor.size, .step = step});
    step *= factor.size;
  }
  std::ranges::sort(by_stored_step, {}, [](const auto& entry) { return entry.first; });
  const auto factors = std::views::values(by_stored_step);
  return Layout::of({Factors(factors.begin(), factors.end())});
}

}  // namespace

int64_t to_integer(double number) {
  constexpr double kLargest = int64_t{1} << 53;
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -kLargest, kLargest));
}

Shape Tensors::file_shape(Ref x) const {
  std::vector<int64_t> sizes = x->shape.sizes();
  if (x->place) {
    sizes.at(x->place->axis) *= file_batch_;
  }
  return Shape(std::move(sizes));
}

Ref Tensors::add(Tensor tensor) {
  formats::checked_onnx_shape(tensor.shape.sizes());
  if (!tensor.constant && tensor.shape.elements() == 0) {
    throw Refusal(formatted("its result {} has no elements", tensor.shape.to_string()));
  }
  tensor.origin = nullptr;
  tensor.folded = nullptr;
  return &tensors_.emplace_back(std::move(tensor));
}

void Tensors::reserve_numbers(int64_t count) {
  constexpr int64_t kMostNumbers = 1 << 27;
  constant_numbers_ += count;
  if (constant_numbers_ > kMostNumbers) {
    throw Refusal(formatted("the file's constants, apart from its weights, pass the limit of {} numbers",
                            kMostNumbers));
  }
}

Ref Tensors::stored(const std::shared_ptr<const formats::OnnxTensor>& tensor, const std::string& name,
                    bool trainable) {
  if (!trainable || !is_float(tensor->type) || tensor->shape.elements() == 0) {
    reserve_numbers(tensor->shape.elements());
    return constant(tensor->shape, tensor->numbers(), tensor->type);
  }
  return add({.shape = tensor->shape,
              .layout = Layout::row_major(tensor->shape),
              .type = tensor->type,
              .weight = std::make_shared<Weight>(Weight{.name = name, .stored = tensor})});
}

Ref Tensors::constant(const Shape& shape, std::vector<double> numbers, OnnxType type) {
  for (double& number : numbers) {
    number = type == OnnxType::kDouble ? number
             : is_float(type)          ? static_cast<float>(number)
             : type == OnnxType::kBool ? static_cast<double>(number != 0)
                                       : std::trunc(number);
  }
  return add({.shape = shape,
              .layout = Layout::row_major(shape),
              .type = type,
              .constant = std::make_shared<const std::vector<double>>(std::move(numbers))});
}

Ref Tensors::computed(Value value, const Layout& layout, Ref like) {
  return add({.shape = layout.shape(),
              .layout = layout,
              .batched = like->batched,
              .place = like->place,
              .value = value});
}

Ref Tensors::folded(Ref x) {
  constexpr int kDeepest = 200;  // bounds the stack
  if (x->constant || x->folded != nullptr) {
    return x->constant ? x : x->folded;
  }
  if (x->weight) {
    Tensor read = *x;
    read.constant = stored(x->weight->stored, "", false)->constant;
    read.weight = nullptr;
    return x->folded = add(std::move(read));
  }
  if (!x->batched && x->origin != nullptr && folding_depth_ < kDeepest) {
    ++folding_depth_;
    Call again = *x->origin;
    for (Ref& input : again.inputs) {
      input = input != nullptr && !input->batched ? folded(input) : input;
    }
    --folding_depth_;
    const Ref result =
        run_rule(again).at(std::ranges::find(x->origin->outputs, x) - x->origin->outputs.begin());
    if (result->constant) {
      return x->folded = result;
    }
  }
  throw Refusal(x->batched
                    ? "an input that must be a constant depends on the images"
                    : "an input that must be a constant is computed by an op that cnnbench does not fold");
}

std::vector<double> Tensors::numbers(Ref x) {
  x = folded(x);
  reserve_numbers(x->shape.elements() / 8);  // they are soon freed, but a file must not take for ever either
  return x->constant->empty() ? *x->constant
                              : walked(*x->constant, *x->layout.walk_for(Layout::row_major(x->shape)));
}

std::vector<int64_t> Tensors::integers(Ref x) {
  std::vector<int64_t> values;
  std::ranges::transform(numbers(x), std::back_inserter(values), to_integer);
  return values;
}

double Tensors::number(Ref x) {
  if (x->shape.elements() != 1) {
    throw Refusal(formatted("it needs a single number, and has a tensor of shape {}", x->shape.to_string()));
  }
  return numbers(x)[0];
}

Value Tensors::reshaped(Value value, const Shape& shape) {
  if (graph().shape(value) == shape) {
    return value;
  }
  if (const auto source = reshaped_from_.find(value); source != reshaped_from_.end()) {
    return reshaped(source->second, shape);
  }
  const auto key = std::pair(value, shape.sizes());
  if (!reshapes_.contains(key)) {
    const Value result = builder_.apply(Reshape{shape}, {value});
    reshapes_[key] = result;
    reshaped_from_[result] = value;
  }
  return reshapes_[key];
}

Value Tensors::moved(Value value, const Factors& walk, int64_t examples) {
  if (is_straight(walk)) {
    return value;
  }
  Factors steps = walk;
  steps.insert(steps.begin(), {.size = examples, .step = graph().shape(value).elements() / examples});
  if (steps[0].step == steps[1].size * steps[1].step && std::ssize(steps) > 4) {
    steps[1].size *= examples;
    steps.erase(steps.begin());
  }
  while (steps.size() < 4) {
    steps.push_back({.size = 1, .step = 0});
  }
  Axes as_they_lie(steps.size());
  std::iota(as_they_lie.begin(), as_they_lie.end(), 0);
  std::ranges::stable_sort(as_they_lie, std::greater<>(), [&](int axis) { return steps[axis].step; });
  std::vector<int64_t> sizes;
  Axes order(steps.size());
  for (const int axis : as_they_lie) {
    order[axis] = static_cast<int>(sizes.size());
    sizes.push_back(steps[axis].size);
  }
  const auto key = std::pair(reshaped(value, Shape(sizes)), order);
  if (!transposes_.contains(key)) {
    const Value result = builder_.apply(Transpose{order}, {key.first});
    transposes_[key] = result;
  }
  return transposes_[key];
}

Value Tensors::make_variable(Weight& weight, const Factors& walk, const Shape& shape, Use use) {
  const FileLayout layout{.shape = weight.stored->shape, .axes = walk};
  const auto read = [stored = weight.stored, layout](std::span<float> values) {
    if (is_straight(layout.axes)) {
      stored->read_floats(values);
      return;
    }
    std::vector<float> as_stored(values.size());
    stored->read_floats(as_stored);
    layout.from_file(as_stored, values);
  };
  Variable variable{.name = weight.name,
                    .role = use.role,
                    .part = use.part,
                    .decays = use.role == Variable::Role::kTrainable && use.part != Variable::Part::kNorm};
  variable.given = read;
  variable.file_layout = layout;
  variable.layer = layer_of_weight(weight.name, node_name_);
  weight.walk = walk;
  weight.variable = builder_.variable(std::move(variable), shape);
  return *weight.variable;
}

Value Tensors::make_constant(const std::vector<double>& numbers, const Shape& shape) {
  if (std::ranges::adjacent_find(numbers, std::not_equal_to<>()) == numbers.end()) {
    return builder_.apply(Fill{.shape = shape, .value = static_cast<float>(numbers[0])}, {});
  }
  reserve_numbers(std::ssize(numbers));
  return builder_.apply(Constant::of(shape, {numbers.begin(), numbers.end()}), {});
}

Value Tensors::value_of(Ref x, const Layout& layout, const Shape& shape, Use use) {
  if (!x->sequence.empty() || x->shape.elements() * examples(x) != shape.elements() ||
      shape.elements() == 0 || layout.shape().elements() != x->shape.elements()) {
    throw Refusal(formatted("an input of shape {} does not fit the others", file_shape(x).to_string()));
  }
  const std::optional<Factors> walk = x->layout.walk_for(layout);
  if (!walk) {
    return value_of(in_row_major(x), layout, shape, use);
  }
  if (x->constant) {
    return make_constant(walked(*x->constant, *walk), shape);
  }
  if (x->value) {
    return reshaped(moved(*x->value, *walk, examples(x)), shape);
  }
  Weight& weight = *x->weight;
  if (!weight.variable) {
    return make_variable(weight, *walk, shape, use);
  }
  if (use.part ==
      Variable::Part::kNorm) {  // a spelled-out norm is recognised only after its scale has been used
    Variable& variable = *std::ranges::find(graph().mutable_variables(), *weight.variable, &Variable::value);
    variable.part = use.part;
    variable.decays = false;
  }
  if (same_walk(weight.walk, *walk)) {
    return reshaped(*weight.variable, shape);
  }
  const Factors to_stored = *variable_layout(weight.walk).walk_for(Layout::row_major({shape.elements()}));
  return reshaped(moved(moved(*weight.variable, to_stored, 1), *walk, 1), shape);
}

Value Tensors::batched_value_of(Ref x, const Layout& layout, const Shape& shape) {
  if (x->batched || batch_ == 1) {
    return value_of(x, layout, shape);
  }
  const Value one = value_of(x, layout, {1, 1, 1, x->shape.elements()});
  return reshaped(builder_.apply(Broadcast{{batch_, 1, 1, x->shape.elements()}}, {one}), shape);
}

Shape Tensors::present_shape(Ref x) const {
  return x->value ? builder_.shape(*x->value) : Shape{1, 1, 1, x->shape.elements()};
}

Shape Tensors::rows_shape(Ref x, const Layout& layout, int64_t channels) const {
  const Shape present = present_shape(x);
  const std::optional<Factors> walk = x->layout.walk_for(layout);
  const bool suits = walk && is_straight(*walk) && present.rank() == 4 && present.channels() == channels;
  return suits ? present : Shape{examples(x), x->shape.elements() / channels, 1, channels};
}

Ref Tensors::in_row_major(Ref x) {
  if (x->constant) {
    reserve_numbers(x->shape.elements());
    return constant(x->shape, numbers(x), x->type);
  }
  const Layout layout = Layout::row_major(x->shape);
  return computed(value_of(x, layout, {examples(x), 1, 1, x->shape.elements()}), layout, x);
}

}  // namespace cnnbench::models::onnx
