#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/onnx/tensors.h"

// A rule turns one of ONNX's ops into ops of the graph, or into a constant.

namespace cnnbench::models::onnx {

using Refs = std::vector<Ref>;

// One node with its tensors. Each accessor throws a Refusal for what is missing or malformed.
struct Call {
  Tensors& tensors;
  const formats::OnnxNode& node;
  Refs inputs;  // null for one that is left out
  Refs outputs;

  bool has(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
  Ref input(size_t index) const;

  bool has(std::string_view name) const { return node.attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  float real(std::string_view name, float otherwise) const;
  std::string text(std::string_view name, std::string_view otherwise) const;
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> otherwise = {}) const;
  // From the input if that is there, and else from the attribute, which earlier opsets have in its place.
  std::vector<int64_t> integers(size_t index, std::string_view name) const;
};

struct Rule {
  std::string_view op;
  Refs (*run)(const Call&);
  std::string_view attributes;  // all that it knows, with spaces between; a node with another is refused
  bool only_constants = false;
};

std::span<const Rule> arithmetic_rules();
std::span<const Rule> layer_rules();
std::span<const Rule> shape_rules();
std::span<const Rule> window_rules();

const Rule* find_rule(std::string_view op);  // or null
Refs run_rule(const Call& call);

// What a later node needs to know of an earlier one. A Pad has the cells before each axis, then those after
// each.
Axes reduced_axes(const Call& call);
std::vector<int64_t> pad_amounts(const Call& call);

// Both count negative axes from the end.
int axis_of(int64_t axis, int rank);
Axes axes_of(std::span<const int64_t> axes, int rank);

// arithmetic.cpp

// Both make a constant: by element with broadcasting, or from the elements along some axes, which stay.
using Fold = std::function<double(std::span<const double>)>;
Ref fold(Tensors& tensors, const Refs& operands, OnnxType type, const Fold& function);
Ref fold_axes(Tensors& tensors, Ref x, const Axes& axes, const Fold& function);
bool is_fixed(Tensors& tensors, Ref x);  // training leaves it alone
// Empty unless it is one number that training leaves alone.
std::optional<double> single_number(Tensors& tensors, Ref x);
Ref unary(Tensors& tensors, const Op& op, Ref x);  // a Unary or a Relu
Ref binary(Tensors& tensors, Arithmetic arithmetic, Ref a, Ref b, Use use = {});
Ref expanded(Tensors& tensors, Ref x, const Shape& file_shape);
// Both keep the axes.
Ref reduced(Tensors& tensors, Reduce::Kind kind, Ref x, const Axes& axes);
Ref standardized(Tensors& tensors, Ref x, const Axes& axes, float epsilon);
void require_within_example(Ref x, const Axes& axes);

// views.cpp

std::vector<int64_t> counting(Tensors& tensors, int64_t first, int64_t count, int64_t step = 1);
Shape with_axis_size(const Shape& shape, int axis, int64_t size);
int64_t elements_after(const Shape& shape, int axis);
Ref concatenated(Tensors& tensors, Refs parts, int axis);
Ref reshaped(Tensors& tensors, Ref x, const Shape& file_shape);
Ref with_rank(Tensors& tensors, Ref x, int rank);  // by leading axes of size 1
Ref transposed(Tensors& tensors, Ref x, const Axes& order);
Ref resampled(Tensors& tensors, Ref x, int axis, Resample::Taps taps);
// The positions along an axis, of which a negative one gives zeros.
Ref picked(Tensors& tensors, Ref x, int axis, const std::vector<int64_t>& positions);
// One example's part of a tensor that does not depend on the images, but has the file's batch at `place`.
Ref for_one_example(Tensors& tensors, Ref x, std::optional<BatchPlace> place);

// layer_rules.cpp

Ref layer_normalized(Tensors& tensors, Ref x, const Axes& axes, Ref gamma, Ref beta, float epsilon);
// Of [..., heads, tokens, features] tensors. Null unless they agree in their leading axes.
Ref attended(Tensors& tensors, Ref queries, Ref keys, Ref values, double scale);
Ref swapped_last_axes(Tensors& tensors, Ref x);

// patterns.cpp

// If the call ends a formula that exporters spell out, that formula as one op. Otherwise null.
Ref fused_pattern(const Call& call);

}  // namespace cnnbench::models::onnx
