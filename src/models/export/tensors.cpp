#include "models/export/tensors.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/mapped.h"
#include "graph/file_layout.h"

namespace cnnbench::models::exporting {
namespace {

bool is_unit(int axis, const Shape& shape) { return axis == kNewAxis || shape[axis] == 1; }

// Two orders that agree in this have their elements in the same sequence.
Order without_units(Order order, const Shape& shape) {
  std::erase_if(order, [&](int axis) { return is_unit(axis, shape); });
  return order;
}

// Neighbouring axes of a reshape's input, and those of its output that hold the same elements.
struct AxisGroup {
  Order from;
  Order to;
};

std::vector<AxisGroup> axis_groups(const Shape& from, const Shape& to) {
  const Order from_axes = without_units(natural_order(from.rank()), from);
  const Order to_axes = without_units(natural_order(to.rank()), to);
  std::vector<AxisGroup> groups;
  int64_t from_elements = 1;
  int64_t to_elements = 1;
  for (size_t taken = 0, given = 0; taken < from_axes.size() || given < to_axes.size();) {
    if (from_elements == to_elements) {
      groups.emplace_back();
    }
    if (from_elements <= to_elements) {
      from_elements *= from[groups.back().from.emplace_back(from_axes[taken++])];
    } else {
      to_elements *= to[groups.back().to.emplace_back(to_axes[given++])];
    }
  }
  return groups;
}

// The output's order, if the input's keeps each group together.
std::optional<Order> regrouped(const Order& order, const std::vector<AxisGroup>& groups) {
  Order result;
  for (auto next = order.begin(); next != order.end();) {
    const auto group = std::ranges::find_if(groups, [&](const AxisGroup& each) {
      return std::mismatch(each.from.begin(), each.from.end(), next, order.end()).first == each.from.end();
    });
    if (group == groups.end()) {
      return std::nullopt;
    }
    result.insert(result.end(), group->to.begin(), group->to.end());
    next += std::ssize(group->from);
  }
  return result;
}

[[noreturn]] void refuse_fixed_batch() {
  throw RunError("it mixes the examples of a batch, so no one file would serve every batch size");
}

}  // namespace

Order natural_order(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

int64_t position_of(int axis, const Order& order) { return std::ranges::find(order, axis) - order.begin(); }

Shape shape_in(const Order& order, const Shape& shape) {
  return Shape(mapped(order, [&](int axis) { return axis == kNewAxis ? 1 : shape[axis]; }));
}

std::vector<float> reordered(const std::vector<float>& values, const Shape& shape, const Order& order) {
  const Order axes = without_units(order, shape);
  if (std::ranges::is_sorted(axes)) {
    return values;
  }
  FileLayout layout{.shape = shape, .axes = std::vector<FileLayout::Axis>(shape.rank())};
  int64_t step = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); step *= shape[*axis++]) {
    layout.axes[*axis] = {.size = shape[*axis], .step = step};
  }
  std::vector<float> result(values.size());
  layout.to_file(values, result);
  return result;
}

Tensors::Tensors(const Graph& graph, int64_t batch, OnnxWriter& writer)
    : graph_(graph), batch_(batch), writer_(writer) {
  for (const Variable& variable : graph.variables()) {
    variables_[variable.value] = variable.name;
    writer.reserve(variable.name);
  }
  const Value images = graph.inputs().front();
  images_ = writer.add_input("images", shape_in({3, 1, 2}, shape(images)));
  define(images, images_, kChannelsFirst);
}

void Tensors::define(Value value, std::string name, Order order) {
  held_[value].push_back({.name = std::move(name), .order = std::move(order)});
}

void Tensors::define_reshape(Value value, Value input) {
  const Shape from = shape(input);
  const std::vector<AxisGroup> groups = axis_groups(from, shape(value));
  Order held = order(input);
  if (std::ranges::all_of(groups,
                          [](const AxisGroup& g) { return g.from.size() == 1 && g.to.size() == 1; })) {
    // Only axes of size 1 come or go, so the same tensor serves.
    define(value, in(input, held), mapped(held, [&](int axis) {
             return is_unit(axis, from) ? kNewAxis : regrouped({axis}, groups)->front();
           }));
    return;
  }
  if (!regrouped(without_units(held, from), groups)) {
    std::ranges::sort(held);
  }
  const Order result = *regrouped(without_units(held, from), groups);
  define(value, reshape(in(input, held), shape_in(held, from), shape_in(result, shape(value))), result);
}

void Tensors::define_transpose(Value value, Value input, const std::vector<int>& axes) {
  const Order held = order(input);
  define(value, in(input, held), mapped(held, [&](int axis) {
           return axis == kNewAxis ? kNewAxis : static_cast<int>(position_of(axis, axes));
         }));
}

Order Tensors::order(Value value) const {
  const auto held = held_.find(value);
  return held != held_.end() ? held->second.front().order : natural_order(shape(value).rank());
}

Order Tensors::order_with(Value value, int axis) const {
  const Order held = order(value);
  return position_of(axis, held) < std::ssize(held) ? held : full_order(value);
}

Order Tensors::full_order(Value value) const {
  Order result = order(value);
  const int rank = shape(value).rank();
  if (std::ssize(result) != rank) {
    std::erase(result, kNewAxis);
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (position_of(axis, result) < std::ssize(result)) {
      continue;
    }
    if (const auto spare = std::ranges::find(result, kNewAxis); spare != result.end()) {
      *spare = axis;
    } else {
      result.insert(axis == 0 ? result.begin() : std::ranges::find(result, axis - 1) + 1, axis);
    }
  }
  return result;
}

std::string Tensors::in(Value value, const Order& order) {
  const Shape whole = shape(value);
  std::vector<Held>& held = held_[value];
  const Held* source = nullptr;
  for (const Held& each : held) {
    if (without_units(each.order, whole) == without_units(order, whole)) {
      if (shape_in(each.order, whole) == shape_in(order, whole)) {
        return each.name;
      }
      source = &each;
    }
  }
  // A variable is stored once, so that all its readers train the same weights.
  const bool stores = held.empty() || constants_.contains(value);
  std::string name =
      stores ? store(value, order) : convert(source != nullptr ? *source : held.front(), whole, order);
  held.push_back({.name = name, .order = order});
  return name;
}

std::string Tensors::aligned(Value value, int rank, const Order& order) {
  const Shape whole = shape(value);
  const int missing = rank - whole.rank();
  Order own = mapped(order, [&](int axis) { return axis < missing ? kNewAxis : axis - missing; });
  if (is_stored(value)) {
    own.erase(own.begin(), std::ranges::find_if(own, [&](int axis) { return !is_unit(axis, whole); }));
  }
  return in(value, own);
}

std::string Tensors::sizes(const Shape& shape) {
  const Integers& all = shape.sizes();
  if (std::ranges::none_of(all, [&](int64_t size) { return grows_with_batch(size); })) {
    return writer_.integers(all);
  }
  const std::string examples = writer_.add("Shape", {images_}, {{"start", int64_t{0}}, {"end", int64_t{1}}});
  const auto one_size = [&](int64_t size) {
    if (!grows_with_batch(size)) {
      return writer_.integers({size});
    }
    if (grows_with_batch(size / batch_)) {
      refuse_fixed_batch();
    }
    return size == batch_ ? examples : writer_.add("Mul", {examples, writer_.integers({size / batch_})});
  };
  return writer_.add("Concat", mapped(all, one_size), {{"axis", int64_t{0}}});
}

std::string Tensors::store(Value value, const Order& order) {
  if (const auto constant = constants_.find(value); constant != constants_.end()) {
    return store_constant(constant->second, shape(value), order);
  }
  const std::string& name = variables_.at(value);
  writer_.add_initializer({.name = name, .shape = shape_in(order, shape(value))});
  initializer_orders_[name] = order;
  return name;
}

std::string Tensors::store_constant(const Op& op, const Shape& shape, const Order& order) {
  const Shape stored = shape_in(order, shape);
  const auto growing = std::ranges::count_if(stored.sizes(), [&](int64_t n) { return grows_with_batch(n); });
  const auto* fill = std::get_if<Fill>(&op);
  if (fill != nullptr && growing > 0) {
    return writer_.add("Expand", {writer_.scalar(fill->value), sizes(stored)});
  }
  const std::vector<float> values = fill != nullptr ? std::vector<float>(shape.elements(), fill->value)
                                                    : reordered(*std::get<Constant>(op).values, shape, order);
  if (growing == 0) {
    return writer_.constant(stored, values);
  }
  // It must be the same for every example.
  const int64_t row = stored.elements() / stored[0];
  if (growing > 1 || !grows_with_batch(stored[0]) ||
      !std::equal(values.begin() + row, values.end(), values.begin())) {
    refuse_fixed_batch();
  }
  Integers one_row = stored.sizes();
  one_row[0] = 1;
  return writer_.add("Expand",
                     {writer_.constant(Shape(one_row), std::span(values).first(row)), sizes(stored)});
}

std::string Tensors::convert(const Held& from, const Shape& shape, const Order& order) {
  if (without_units(from.order, shape) == without_units(order, shape)) {
    return reshape(from.name, shape_in(from.order, shape), shape_in(order, shape));
  }
  Integers units;
  for (int64_t position = std::ssize(from.order) - 1; position >= 0; --position) {
    if (is_unit(from.order[position], shape)) {
      units.push_back(position);
    }
  }
  Integers permutation;
  for (const int axis : order) {
    if (!is_unit(axis, shape)) {
      permutation.push_back(position_of(axis, from.order));
    } else if (!units.empty()) {
      permutation.push_back(units.back());
      units.pop_back();
    }
  }
  permutation.insert(permutation.end(), units.rbegin(), units.rend());
  const Order transposed = mapped(permutation, [&](int64_t position) { return from.order[position]; });
  return reshape(writer_.add("Transpose", {from.name}, {{"perm", permutation}}), shape_in(transposed, shape),
                 shape_in(order, shape));
}

std::string Tensors::reshape(const std::string& name, const Shape& from, const Shape& to) {
  if (from == to) {
    return name;
  }
  const bool keeps_first = from.rank() > 0 && to.rank() > 0 && from[0] == to[0] && grows_with_batch(to[0]);
  if (keeps_first && to.rank() == 2) {
    return writer_.add("Flatten", {name});
  }
  Integers target = mapped(to.sizes(), [&](int64_t size) { return grows_with_batch(size) ? -1 : size; });
  if (keeps_first) {
    target[0] = 0;  // unlike with -1, a runtime sees that the batch is the same
  }
  if (std::ranges::count(target, -1) > 1) {
    refuse_fixed_batch();
  }
  return writer_.add("Reshape", {name, writer_.integers(target)});
}

}  // namespace cnnbench::models::exporting
