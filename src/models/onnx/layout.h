#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/shape.h"
#include "graph/file_layout.h"

namespace cnnbench::models::onnx {

// A run of equally spaced elements: some part of an axis.
using Factor = graph::FileLayout::Axis;
using Factors = std::vector<Factor>;  // outermost first
using Axes = std::vector<int>;

// Where the elements of one of the file's tensors lie in a dense buffer. Transposes and most reshapes change
// only this, so data moves only when an op needs another order.
class Layout {
 public:
  Layout() = default;
  static Layout row_major(const Shape& shape);
  // With the axes in that order in memory, outermost first.
  static Layout ordered(const Shape& shape, const Axes& order);
  static Layout of(std::vector<Factors> axes);

  Shape shape() const;
  const Factors& factors(int axis) const { return axes_.at(axis); }  // none for a size of 1

  Layout transposed(const Axes& order) const;
  // Empty if the new axes cut through factors unevenly.
  std::optional<Layout> reshaped(const Shape& shape) const;

  // Each of these describes another dense buffer, whose order is otherwise the same.
  Layout with_innermost(const Axes& axes) const;
  Layout without(const Axes& axes) const;          // they get a size of 1
  Layout only(const Axes& axes) const;             // all others do
  Layout with_size(int axis, int64_t size) const;  // that axis is then a single factor
  Layout with_new_innermost(int axis, int64_t size) const;

  // The elements from one position of an axis with at most one factor to the next.
  int64_t step_of(int axis) const;

  // The steps through this buffer that visit the elements in the order of `target`'s. Empty if there are
  // none; there always are if either layout is row-major.
  std::optional<Factors> walk_for(const Layout& target) const;

  struct Piece {
    int axis;
    int64_t size;
  };
  std::vector<Piece> in_memory_order() const;

 private:
  // Gives the factors dense steps: by the rank of their axes, and within a rank by their present steps.
  Layout packed(const std::function<int(int axis)>& rank_of) const;

  std::vector<Factors> axes_;
};

// Whether a walk visits the elements as they lie.
inline bool is_straight(const Factors& walk) { return walk.size() <= 1; }

}  // namespace cnnbench::models::onnx
