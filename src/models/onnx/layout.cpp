#include "models/onnx/layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace cnnbench::models::onnx {
namespace {

void append_merging(Factors& factors, Factor inner) {
  if (!factors.empty() && factors.back().step == inner.size * inner.step) {
    factors.back() = {.size = factors.back().size * inner.size, .step = inner.step};
  } else if (inner.size > 1) {
    factors.push_back(inner);
  }
}

bool is_among(const Axes& axes, int axis) { return std::ranges::count(axes, axis) > 0; }

// Deals the factors of all axes out to pieces of these sizes, splitting factors where needed.
std::optional<std::vector<Factors>> carve(const std::vector<Factors>& axes, std::span<const int64_t> sizes) {
  Factors all;
  for (const Factor factor : std::views::join(axes)) {
    append_merging(all, factor);
  }
  std::vector<Factors> pieces;
  auto next = all.begin();
  for (int64_t wanted : sizes) {
    Factors& piece = pieces.emplace_back();
    while (wanted > 1) {
      if (next == all.end() || (wanted % next->size != 0 && next->size % wanted != 0)) {
        return std::nullopt;
      }
      const int64_t taken = std::min(wanted, next->size);
      next->size /= taken;
      piece.push_back({.size = taken, .step = next->step * next->size});
      wanted /= taken;
      next += next->size == 1 ? 1 : 0;
    }
  }
  return pieces;
}

}  // namespace

Layout Layout::of(std::vector<Factors> axes) {
  for (Factors& axis : axes) {
    for (const Factor factor : std::exchange(axis, {})) {
      append_merging(axis, factor);
    }
  }
  Layout layout;
  layout.axes_ = std::move(axes);
  return layout;
}

Layout Layout::row_major(const Shape& shape) {
  Axes order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  return ordered(shape, order);
}

Layout Layout::ordered(const Shape& shape, const Axes& order) {
  std::vector<Factors> axes(shape.rank());
  int64_t step = 1;
  for (const int axis : std::views::reverse(order)) {
    axes.at(axis) = {{.size = shape[axis], .step = step}};
    step *= std::max<int64_t>(shape[axis], 1);
  }
  return of(std::move(axes));
}

Shape Layout::shape() const {
  std::vector<int64_t> sizes(axes_.size(), 1);
  for (const auto [axis, size] : in_memory_order()) {
    sizes[axis] *= size;
  }
  return Shape(std::move(sizes));
}

Layout Layout::transposed(const Axes& order) const {
  std::vector<Factors> axes;
  for (const int axis : order) {
    axes.push_back(axes_.at(axis));
  }
  return of(std::move(axes));
}

std::optional<Layout> Layout::reshaped(const Shape& shape) const {
  std::optional<std::vector<Factors>> axes = carve(axes_, shape.sizes());
  return axes ? std::optional(of(std::move(*axes))) : std::nullopt;
}

Layout Layout::packed(const std::function<int(int)>& rank_of) const {
  std::vector<Factors> axes = axes_;
  std::vector<std::pair<int, Factor*>> order;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    for (Factor& factor : axes[axis]) {
      order.emplace_back(rank_of(axis), &factor);
    }
  }
  std::ranges::stable_sort(order, {},
                           [](const auto& entry) { return std::pair(entry.first, -entry.second->step); });
  int64_t step = 1;
  for (const auto& [rank, factor] : std::views::reverse(order)) {
    factor->step = step;
    step *= factor->size;
  }
  return of(std::move(axes));
}

Layout Layout::with_innermost(const Axes& axes) const {
  return packed([&](int axis) { return is_among(axes, axis) ? 1 : 0; });
}

Layout Layout::without(const Axes& axes) const {
  Layout rest = *this;
  for (const int axis : axes) {
    rest.axes_.at(axis).clear();
  }
  return rest.with_innermost({});
}

Layout Layout::only(const Axes& axes) const {
  Axes others;
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    if (!is_among(axes, axis)) {
      others.push_back(axis);
    }
  }
  return without(others);
}

// An axis of size 1 has no place yet. It goes just inside the axis before it, unless that is the innermost,
// so that an image which grows from one pixel is NHWC.
Layout Layout::with_size(int axis, int64_t size) const {
  const auto least_step = [&](int of_axis) {
    return std::ranges::min(axes_[of_axis], {}, &Factor::step).step;
  };
  int before = axis;
  while (before >= 0 && axes_.at(before).empty()) {
    --before;
  }
  const bool outermost = before < 0 || (before < axis && least_step(before) == 1);
  const int64_t place = outermost ? 2 * shape().elements() : 2 * least_step(before) - 1;
  Layout changed = *this;
  for (Factor& factor : std::views::join(changed.axes_)) {
    factor.step *= 2;
  }
  changed.axes_[axis] = {{.size = size, .step = place}};
  return changed.with_innermost({});
}

Layout Layout::with_new_innermost(int axis, int64_t size) const {
  return with_size(axis, size).with_innermost({axis});
}

int64_t Layout::step_of(int axis) const {
  return (axes_.at(axis).empty() ? with_size(axis, 2) : *this).axes_[axis].back().step;
}

std::optional<Factors> Layout::walk_for(const Layout& target) const {
  std::vector<int64_t> sizes;
  std::vector<std::pair<int64_t, size_t>> order;
  for (const Factor factor : std::views::join(target.axes_)) {
    order.emplace_back(-factor.step, sizes.size());
    sizes.push_back(factor.size);
  }
  const std::optional<std::vector<Factors>> pieces = carve(axes_, sizes);
  if (!pieces) {
    return std::nullopt;
  }
  std::ranges::sort(order);
  Factors walk;
  for (const auto& [step, index] : order) {
    for (const Factor factor : (*pieces)[index]) {
      append_merging(walk, factor);
    }
  }
  return walk;
}

std::vector<Layout::Piece> Layout::in_memory_order() const {
  std::vector<std::pair<int64_t, Piece>> steps;
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    for (const Factor factor : axes_[axis]) {
      steps.emplace_back(-factor.step, Piece{.axis = axis, .size = factor.size});
    }
  }
  std::ranges::sort(steps, {}, [](const auto& entry) { return entry.first; });
  const auto pieces = std::views::values(steps);
  return {pieces.begin(), pieces.end()};
}

}  // namespace cnnbench::models::onnx
