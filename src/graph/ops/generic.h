#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "graph/ops/formulas.h"
#include "graph/ops/rules.h"

// Ops on float tensors of any rank up to Strides::kMostAxes, from which other ops can be composed. A family's
// name() tells its members apart in profiles.

namespace cnnbench::graph {

// An op that states its work in one of these forms needs no kernel of its own.
template <typename Kind>
concept MappingOp = requires(Kind op, Types inputs) { op.mapping(inputs); };
template <typename Kind>
concept ContractionOp = requires(Kind op, Types inputs) { op.contraction(inputs); };

// (x) -> function(x)
struct Unary {
  static constexpr std::string_view kName = "unary";
  static constexpr Traits kTraits{.per_example = true, .mixes_precisions = true};
  UnaryFunction function;

  std::string_view name() const;
  static Types infer(const Types& inputs);
  Mapping mapping(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (dy, x) -> dy * function'(x)
struct UnaryGradient {
  static constexpr std::string_view kName = "unary_gradient";
  static constexpr Traits kTraits{.mixes_precisions = true};
  UnaryFunction function;

  std::string_view name() const;
  static Types infer(const Types& inputs);
  Mapping mapping(const Types& inputs) const;
};

// (a, b) -> a + b or the like, with NumPy's broadcasting
struct Binary {
  static constexpr std::string_view kName = "binary";
  static constexpr Traits kTraits{.mixes_precisions = true};
  Arithmetic arithmetic = Arithmetic::kAdd;

  std::string_view name() const;
  static Types infer(const Types& inputs);
  Mapping mapping(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (x) -> x repeated to fill `shape`, by NumPy's rules
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  static constexpr Traits kTraits{.mixes_precisions = true};
  Shape shape;

  Types infer(const Types& inputs) const;
  Mapping mapping(const Types& inputs) const;
  static void gradient(Backward& backward);
};

// (x) -> the same elements in another shape
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  static constexpr Traits kTraits{.mixes_precisions = true};
  Shape shape;

  Types infer(const Types& inputs) const;
  static Mapping mapping(const Types& inputs);
  static void gradient(Backward& backward);
};

// (x) -> y, whose axis i is axis axes[i] of x
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  static constexpr Traits kTraits{.mixes_precisions = true};
  std::vector<int> axes;

  Types infer(const Types& inputs) const;
  Mapping mapping(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (x) -> its sum or the like over `axes`, which stay with a size of 1
struct Reduce {
  // The squares of kMeanSquare are taken in fp32. A Binary would store them, and overflow fp16 from x = 256.
  enum class Kind : uint8_t { kSum, kMean, kMeanSquare, kMax };

  static constexpr std::string_view kName = "reduce";
  static constexpr Traits kTraits{.mixes_precisions = true, .fp32_output = true};
  Kind kind = Kind::kSum;
  std::vector<int> axes;

  std::string_view name() const;
  Types infer(const Types& inputs) const;
  Contraction contraction(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// (a, b) -> the sum of a * b over `axes`, which stay with a size of 1. Only gradient rules use it.
struct Dot {
  static constexpr std::string_view kName = "dot";
  static constexpr Traits kTraits{.mixes_precisions = true, .fp32_output = true};
  std::vector<int> axes;

  Types infer(const Types& inputs) const;
  Contraction contraction(const Types& inputs) const;
};

// (x) -> y, of which each position along `axis` is a weighted sum of some positions of x. That one form
// resizes, pads, slices and repeats, and its gradient has the same form.
struct Resample {
  // A sparse matrix by rows: position j of y sums the taps from starts[j] up to starts[j + 1].
  struct Taps {
    int64_t inputs = 0;  // positions of x
    std::vector<int32_t> starts = {0};
    std::vector<int32_t> sources;
    std::vector<float> weights;

    int64_t outputs() const { return std::ssize(starts) - 1; }
    void add(int64_t source, double weight);  // to the open position
    void close_position() { starts.push_back(static_cast<int32_t>(sources.size())); }
    Taps transposed() const;

    // Each position copies that position of x, or is 0 for a negative one.
    static Taps picking(int64_t inputs, std::span<const int64_t> sources);
  };

  static constexpr std::string_view kName = "resample";
  static constexpr Traits kTraits{.mixes_precisions = true};
  int axis = 0;
  std::shared_ptr<const Taps> taps;  // shared, since graphs are copied often

  static Resample of(int axis, Taps taps);
  int64_t inner_elements(const Shape& x) const;  // from one position to the next
  Types infer(const Types& inputs) const;
  void gradient(Backward& backward) const;
};

// () -> `values`, in row-major order. It is never trained.
struct Constant {
  static constexpr std::string_view kName = "constant";
  static constexpr Traits kTraits{};
  Shape shape;
  std::shared_ptr<const std::vector<float>> values;  // shared, since graphs are copied often

  static Constant of(Shape shape, std::vector<float> values);
  Types infer(const Types& inputs) const;
};

// (table[R, S...], int32 indices[I...]) -> the rows at those indices, [I..., S...]. An index outside [0, R)
// gives a row of NaN, or in TensorFlow an error.
struct Gather {
  static constexpr std::string_view kName = "gather";
  static constexpr Traits kTraits{};

  static Types infer(const Types& inputs);
  static void gradient(Backward& backward);
};

// (dy, indices) -> dtable, dense. A row that was gathered several times gets the sum.
struct GatherGradient {
  static constexpr std::string_view kName = "gather_gradient";
  static constexpr Traits kTraits{.fp32_output = true};
  Shape table;

  Types infer(const Types& inputs) const;
};

}  // namespace cnnbench::graph
