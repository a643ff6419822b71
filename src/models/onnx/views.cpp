#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"
#include "models/onnx/rules.h"

// Ways to rearrange a tensor's elements. Most change only its layout.

namespace cnnbench::models::onnx {
namespace {

// The batch stays where it is among the elements in row-major order, so one new axis must hold all of it.
BatchPlace place_after_reshape(Ref x, const Shape& file_shape, int64_t file_batch) {
  const int64_t after = x->place->inner * elements_after(x->shape, x->place->axis);
  for (int axis = 0; axis < file_shape.rank(); ++axis) {
    const int64_t inside = elements_after(file_shape, axis);
    if (after % inside == 0 && file_shape[axis] % (after / inside * file_batch) == 0) {
      return {.axis = axis, .inner = after / inside};
    }
  }
  throw Refusal(
      formatted("its shape {} cuts through the file's batch of {}", file_shape.to_string(), file_batch));
}

// Along the batch's axis, each example must get the same positions of its own part.
Ref picked_for_each_example(Tensors& tensors, Ref x, const std::vector<int64_t>& positions) {
  const auto [axis, inner] = *x->place;
  const int64_t batch = tensors.file_batch();
  const int64_t each = std::ssize(positions) / batch;
  if (each == 0) {
    throw MixesExamples();
  }
  std::vector<int64_t> own;
  for (int64_t index = 0; index < std::ssize(positions); ++index) {
    const int64_t position = positions[index];
    if (each * batch != std::ssize(positions) || position < 0 || position / inner % batch != index / each ||
        position - index / each * inner != positions[index % each]) {
      throw MixesExamples();
    }
    if (index < each) {
      own.push_back(position / inner / batch * inner + position % inner);
    }
  }
  Tensor unplaced = *x;
  unplaced.place.reset();
  Tensor result = *picked(tensors, tensors.add(std::move(unplaced)), axis, own);
  result.place = {.axis = axis, .inner = each};
  return tensors.add(std::move(result));
}

// That is how a class token or a learned query gets the file's batch, whose examples are then all alike.
bool follows_expand(Ref x) {
  std::set<const Call*> seen;
  for (Refs open = {x}; !open.empty();) {
    const Call* origin = open.back() != nullptr ? open.back()->origin : nullptr;
    open.pop_back();
    if (origin != nullptr && seen.insert(origin).second) {
      if (origin->node.op == "Expand") {
        return true;
      }
      std::ranges::copy_if(origin->inputs, std::back_inserter(open),
                           [](Ref input) { return input != nullptr && input->value; });
    }
  }
  return false;
}

}  // namespace

std::vector<int64_t> counting(Tensors& tensors, int64_t first, int64_t count, int64_t step) {
  tensors.reserve_numbers(count);
  std::vector<int64_t> positions(count);
  for (int64_t index = 0; index < count; ++index) {
    positions[index] = first + index * step;
  }
  return positions;
}

Shape with_axis_size(const Shape& shape, int axis, int64_t size) {
  std::vector<int64_t> sizes = shape.sizes();
  sizes[axis] = size;
  return formats::checked_onnx_shape(std::move(sizes));
}

int64_t elements_after(const Shape& shape, int axis) {
  return std::accumulate(shape.sizes().begin() + axis + 1, shape.sizes().end(), int64_t{1},
                         std::multiplies<>());
}

Ref concatenated(Tensors& tensors, Refs parts, int axis) {
  const Ref lead = std::ranges::max(parts, {}, [&](Ref x) {
    return std::tuple(x->batched, std::min<int64_t>(x->shape[axis], 2), x->value);
  });
  require_within_example(lead, {axis});
  int64_t total = 0;
  for (Ref& part : parts) {
    part = for_one_example(tensors, part, lead->place);
    if (with_axis_size(part->shape, axis, 1) != with_axis_size(lead->shape, axis, 1) ||
        (part->batched && part->place != lead->place)) {
      throw Refusal(formatted("the shapes {} and {} differ outside axis {}",
                              tensors.file_shape(lead).to_string(), tensors.file_shape(part).to_string(),
                              axis));
    }
    total += part->shape[axis];
  }
  const Shape shape = with_axis_size(lead->shape, axis, total);
  if (std::ranges::all_of(parts, [](Ref part) { return part->constant != nullptr; })) {
    tensors.reserve_numbers(shape.elements());
    std::vector<double> joined(shape.elements());
    const int64_t inner = elements_after(shape, axis);
    int64_t first = 0;
    for (const Ref part : parts) {
      const std::vector<double> numbers = tensors.numbers(part);
      const int64_t width = part->shape[axis] * inner;
      for (int64_t index = 0; index < std::ssize(numbers); ++index) {
        joined[index / width * total * inner + first + index % width] = numbers[index];
      }
      first += width;
    }
    return tensors.constant(shape, std::move(joined), lead->type);
  }
  std::erase_if(parts, [](Ref part) { return part->shape.elements() == 0; });
  if (parts.size() == 1) {
    return parts[0];
  }
  const Layout layout = lead->layout.with_size(axis, total);
  const int64_t inner = layout.step_of(axis);
  const Shape rows =
      tensors.rows_shape(lead, layout.with_size(axis, lead->shape[axis]), lead->shape[axis] * inner);
  std::vector<Value> values;
  for (const Ref part : parts) {
    const Layout own = layout.with_size(axis, part->shape[axis]);
    const Shape own_rows = rows.with_channels(part->shape[axis] * inner);
    values.push_back(lead->batched ? tensors.batched_value_of(part, own, own_rows)
                                   : tensors.value_of(part, own, own_rows));
  }
  return tensors.computed(tensors.builder().concat(std::move(values)), layout, lead);
}

Ref reshaped(Tensors& tensors, Ref x, const Shape& file_shape) {
  const Shape before = tensors.file_shape(x);
  if (before == file_shape) {
    return x;
  }
  if (before.elements() != formats::checked_onnx_shape(file_shape.sizes()).elements()) {
    throw Refusal(formatted("a tensor of shape {} does not fit the shape {}", before.to_string(),
                            file_shape.to_string()));
  }
  Tensor result = *x;
  result.shape = file_shape;
  if (x->place) {
    result.place = place_after_reshape(x, file_shape, tensors.file_batch());
    result.shape =
        with_axis_size(file_shape, result.place->axis, file_shape[result.place->axis] / tensors.file_batch());
  }
  const std::optional<Layout> layout =
      before.elements() == 0 ? Layout::row_major(file_shape) : x->layout.reshaped(result.shape);
  if (!layout) {
    return reshaped(tensors, tensors.in_row_major(x), file_shape);
  }
  result.layout = *layout;
  return tensors.add(std::move(result));
}

Ref with_rank(Tensors& tensors, Ref x, int rank) {
  std::vector<int64_t> sizes = tensors.file_shape(x).sizes();
  sizes.insert(sizes.begin(), std::max(rank - x->rank(), 0), 1);
  return reshaped(tensors, x, Shape(sizes));
}

Ref transposed(Tensors& tensors, Ref x, const Axes& order) {
  Tensor result = *x;
  std::vector<int64_t> sizes;
  for (const int axis : order) {
    if (x->place && x->place->axis == axis) {
      result.place->axis = static_cast<int>(sizes.size());
    }
    sizes.push_back(x->shape[axis]);
  }
  result.shape = Shape(sizes);
  result.layout = x->layout.transposed(order);
  return tensors.add(std::move(result));
}

Ref resampled(Tensors& tensors, Ref x, int axis, Resample::Taps taps) {
  require_within_example(x, {axis});
  const Shape shape = with_axis_size(x->shape, axis, taps.outputs());
  if (x->constant) {
    tensors.reserve_numbers(shape.elements() *
                            (1 + std::ssize(taps.sources) / std::max<int64_t>(taps.outputs(), 1) / 8));
    const std::vector<double> numbers = tensors.numbers(x);
    const int64_t inner = elements_after(shape, axis);
    std::vector<double> results(shape.elements());
    for (int64_t index = 0; index < std::ssize(results); ++index) {
      const int64_t position = index / inner % taps.outputs();
      const int64_t first = index / inner / taps.outputs() * taps.inputs * inner + index % inner;
      for (int32_t tap = taps.starts[position]; tap < taps.starts[position + 1]; ++tap) {
        results[index] += taps.weights[tap] * numbers[first + taps.sources[tap] * inner];
      }
    }
    return tensors.constant(shape, std::move(results), x->type);
  }
  if (taps.outputs() == 0) {
    return tensors.constant(with_axis_size(tensors.file_shape(x), axis, 0), {});
  }
  const Layout before = x->layout.with_size(axis, taps.inputs);
  const int64_t inner = before.step_of(axis);
  Shape frame{tensors.examples(x), x->shape.elements() / (taps.inputs * inner), taps.inputs, inner};
  Resample op = Resample::of(2, std::move(taps));
  const Shape present = tensors.present_shape(x);
  for (int own = 1; own < present.rank(); ++own) {
    if (present[own] == op.taps->inputs && elements_after(present, own) == inner) {
      frame = present;
      op.axis = own;
    }
  }
  const Value result = tensors.builder().apply(op, {tensors.value_of(x, before, frame)});
  return tensors.computed(result, before.with_size(axis, shape[axis]), x);
}

Ref picked(Tensors& tensors, Ref x, int axis, const std::vector<int64_t>& positions) {
  const int64_t size = tensors.file_shape(x)[axis];
  const int64_t count = std::ssize(positions);
  const bool is_range = count > 0 && positions[0] >= 0 &&
                        std::ranges::adjacent_find(
                            positions, [](int64_t a, int64_t b) { return b != a + 1; }) == positions.end();
  if (is_range && count == size) {
    return x;
  }
  if (x->place && x->place->axis == axis) {
    return picked_for_each_example(tensors, x, positions);
  }
  if (is_range && x->value) {
    // An engine can make a slice of the channels a view, which costs nothing.
    const Layout before = x->layout.with_size(axis, size);
    const int64_t inner = before.step_of(axis);
    if (inner == 1 || tensors.present_shape(x).channels() == size * inner) {
      const Value whole = tensors.value_of(x, before, tensors.rows_shape(x, before, size * inner));
      const SliceChannels slice{{.begin = positions[0] * inner, .end = (positions[0] + count) * inner}};
      return tensors.computed(tensors.builder().apply(slice, {whole}), before.with_size(axis, count), x);
    }
  }
  return resampled(tensors, x, axis, Resample::Taps::picking(size, positions));
}

Ref for_one_example(Tensors& tensors, Ref x, std::optional<BatchPlace> place) {
  if (x->batched || !place || x->shape[place->axis] == 1) {
    return x;
  }
  const auto of_example = [&](Ref whole, int64_t example) {
    std::vector<int64_t> positions = counting(tensors, 0, x->shape[place->axis]);
    std::erase_if(positions, [&](int64_t position) {
      return position / place->inner % tensors.file_batch() != example;
    });
    return picked(tensors, whole, place->axis, positions);
  };
  if (x->value && follows_expand(x)) {
    return of_example(x, 0);
  }
  const Ref stored = tensors.folded(x);
  const std::vector<double> first = tensors.numbers(of_example(stored, 0));
  for (int64_t example = 1; example < tensors.file_batch(); ++example) {
    if (tensors.numbers(of_example(stored, example)) != first) {
      throw Refusal(formatted("an input of shape {} differs from one example of the file's batch to the next",
                              x->shape.to_string()));
    }
  }
  return of_example(x, 0);
}

}  // namespace cnnbench::models::onnx
