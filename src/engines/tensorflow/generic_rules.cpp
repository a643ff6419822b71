#include <algorithm>
#include <span>
#include <vector>

#include "engines/tensorflow/rules.h"

namespace cnnbench::engines::tensorflow {
namespace {

// The number type for formulas: each operation on it adds an op to TensorFlow's graph.
class Symbol {
 public:
  Symbol(OpWriter& ops, Output output, DataType type) : ops_(&ops), output_(output), type_(type) {}
  Symbol(float constant) : constant_(constant) {}  // NOLINT(*-explicit-*)

  Output output() const { return output_; }

  friend Symbol operator+(const Symbol& a, const Symbol& b) { return combine("AddV2", a, b); }
  friend Symbol operator-(const Symbol& a, const Symbol& b) { return combine("Sub", a, b); }
  friend Symbol operator*(const Symbol& a, const Symbol& b) { return combine("Mul", a, b); }
  friend Symbol operator/(const Symbol& a, const Symbol& b) { return combine("RealDiv", a, b); }
  friend Symbol operator-(const Symbol& x) { return x.apply("Neg"); }
  friend Symbol exponential(const Symbol& x) { return x.apply("Exp"); }
  friend Symbol square_root(const Symbol& x) { return x.apply("Sqrt"); }
  friend Symbol sigmoid(const Symbol& x) { return x.apply("Sigmoid"); }
  friend Symbol logarithm(const Symbol& x) { return x.apply("Log"); }
  friend Symbol error_function(const Symbol& x) { return x.apply("Erf"); }
  friend Symbol hyperbolic_tangent(const Symbol& x) { return x.apply("Tanh"); }
  friend Symbol clamped(const Symbol& x, float low, float high) {
    return combine("Minimum", combine("Maximum", x, low), high);
  }
  friend Symbol if_above(const Symbol& x, float bound, const Symbol& above, const Symbol& otherwise) {
    const Output is_above = combine("Greater", x, bound).output_;
    return {*x.ops_, x.ops_->add("SelectV2", {is_above, above.beside(x), otherwise.beside(x)}), x.type_};
  }

 private:
  Symbol apply(const char* op) const { return {*ops_, ops_->add(op, {output_}), type_}; }

  // A constant takes the type of that tensor.
  Output beside(const Symbol& tensor) const {
    return ops_ != nullptr ? output_ : tensor.ops_->scalar(constant_, tensor.type_);
  }

  static Symbol combine(const char* op, const Symbol& a, const Symbol& b) {
    const Symbol& tensor = a.ops_ != nullptr ? a : b;
    return {*tensor.ops_, tensor.ops_->add(op, {a.beside(tensor), b.beside(tensor)}), tensor.type_};
  }

  OpWriter* ops_ = nullptr;  // null in a constant
  Output output_{};
  DataType type_ = DataType::kFloat;
  float constant_ = 0;
};

// As in our own engines, the result is in 16 bits only if an operand of its size is.
void lower_formula(const Formula& formula, const Node& node, Lowering& to) {
  std::vector<Value> whole = node.inputs;
  const bool broadcasts = std::erase_if(whole, [&](Value input) {
                            return to.graph.shape(input) != to.graph.shape(node.outputs[0]);
                          }) > 0;
  Form form = to.common_form(whole);
  form.channels_first &= !broadcasts;
  // A broadcast operand may be a statistic that 16 bits cannot hold, such as a norm's 1 / deviation.
  const Form computed = broadcasts ? Form() : form;
  const Symbol a(to.ops, to.as(node.inputs.front(), computed), computed.type);
  const Symbol b(to.ops, to.as(node.inputs.back(), computed), computed.type);
  to.define(node.outputs[0], to.convert({formula(a, b).output(), computed}, form), form);
}

// For an op that moves elements about, and takes a list of sizes or axes.
void lower_movement(const char* op, const Integers& list, const Node& node, Lowering& to) {
  const Form form{.type = to.held(node.inputs[0]).form.type};
  to.define(node.outputs[0], to.ops.add(op, {to.as(node.inputs[0], form), to.ops.integers(list)}), form);
}

}  // namespace

void lower(const Unary& op, const Node& node, Lowering& to) {
  lower_formula(op.mapping(to.graph.types(node.inputs)).formula, node, to);
}

void lower(const UnaryGradient& op, const Node& node, Lowering& to) {
  lower_formula(op.mapping(to.graph.types(node.inputs)).formula, node, to);
}

void lower(const Binary& op, const Node& node, Lowering& to) {
  lower_formula(op.mapping(to.graph.types(node.inputs)).formula, node, to);
}

void lower(const Broadcast& op, const Node& node, Lowering& to) {
  lower_movement("BroadcastTo", op.shape.sizes(), node, to);
}

void lower(const Reshape& op, const Node& node, Lowering& to) {
  lower_movement("Reshape", op.shape.sizes(), node, to);
}

void lower(const Transpose& op, const Node& node, Lowering& to) {
  lower_movement("Transpose", Integers(op.axes.begin(), op.axes.end()), node, to);
}

void lower(const Reduce& op, const Node& node, Lowering& to) {
  Output x = to.plain(node.inputs[0]);
  if (op.kind == Reduce::Kind::kMeanSquare) {
    x = to.ops.add("Square", {x});
  }
  const Output axes = to.ops.integers(Integers(op.axes.begin(), op.axes.end()));
  const char* type = op.kind == Reduce::Kind::kSum ? "Sum" : op.kind == Reduce::Kind::kMax ? "Max" : "Mean";
  to.bind(node.outputs[0], to.ops.add(type, {x, axes}, {{"keep_dims", true}}));
}

void lower(const Dot& op, const Node& node, Lowering& to) {
  const Output products = to.ops.add("Mul", {to.plain(node.inputs[0]), to.plain(node.inputs[1])});
  const Output axes = to.ops.integers(Integers(op.axes.begin(), op.axes.end()));
  to.bind(node.outputs[0], to.ops.add("Sum", {products, axes}, {{"keep_dims", true}}));
}

// Every position gathers as many taps as the fullest has. The spare ones have a weight of 0, for which
// MulNoNan gives 0 even of an infinity.
Output resampled(OpWriter& ops, const Resample& op, Output x, const Shape& shape) {
  const Resample::Taps& taps = *op.taps;
  int64_t most = 1;
  for (int64_t position = 0; position < taps.outputs(); ++position) {
    most = std::max<int64_t>(most, taps.starts[position + 1] - taps.starts[position]);
  }
  Integers sources(taps.outputs() * most);
  std::vector<float> weights(sources.size());
  for (int64_t position = 0; position < taps.outputs(); ++position) {
    const int32_t first = taps.starts[position];
    const int32_t count = taps.starts[position + 1] - first;
    std::copy_n(taps.sources.begin() + first, count, sources.begin() + position * most);
    std::copy_n(taps.weights.begin() + first, count, weights.begin() + position * most);
  }
  const Output lines = ops.reshape(x, {-1, taps.inputs, op.inner_elements(shape)});
  const Output gathered =
      ops.add("GatherV2", {lines, ops.integers(sources, {taps.outputs(), most}), ops.integer(1)});
  const Output factors =
      ops.constant(DataType::kFloat, {taps.outputs(), most, 1}, std::as_bytes(std::span(weights)));
  const Output sums = ops.add("Sum", {ops.add("MulNoNan", {gathered, factors}), ops.integer(2)});
  return ops.reshape(sums, op.infer({{shape}})[0].shape);
}

void lower(const Resample& op, const Node& node, Lowering& to) {
  const Value x = node.inputs[0];
  const Form form{.type = to.held(x).form.type};
  to.define(node.outputs[0],
            to.convert({.output = resampled(to.ops, op, to.plain(x), to.graph.shape(x))}, form), form);
}

void lower(const BatchMatMul& op, const Node& node, Lowering& to) {
  to.define(node.outputs[0],
            to.ops.add("BatchMatMulV2", {to.weights(node.inputs[0]), to.weights(node.inputs[1])},
                       {{"adj_x", op.each.transpose_a}, {"adj_y", op.each.transpose_b}}),
            to.weights_form());
}

void lower(const Constant& op, const Node& node, Lowering& to) {
  to.bind(node.outputs[0], to.ops.constant(DataType::kFloat, op.shape, std::as_bytes(std::span(*op.values))));
}

void lower(const Gather& /*op*/, const Node& node, Lowering& to) {
  to.bind(node.outputs[0],
          to.ops.add("GatherV2", {to.plain(node.inputs[0]), to.plain(node.inputs[1]), to.ops.integer(0)}));
}

void lower(const GatherGradient& op, const Node& node, Lowering& to) {
  to.bind(node.outputs[0],
          to.ops.add("UnsortedSegmentSum",
                     {to.plain(node.inputs[0]), to.plain(node.inputs[1]), to.ops.integer(op.table[0])}));
}

}  // namespace cnnbench::engines::tensorflow
