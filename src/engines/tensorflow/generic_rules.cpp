#include <span>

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

 private:
  Symbol apply(const char* op) const { return {*ops_, ops_->add(op, {output_}), type_}; }

  // A constant takes the type of the other operand.
  static Symbol combine(const char* op, const Symbol& a, const Symbol& b) {
    const Symbol& tensor = a.ops_ != nullptr ? a : b;
    OpWriter& ops = *tensor.ops_;
    const auto output_of = [&](const Symbol& x) {
      return x.ops_ != nullptr ? x.output_ : ops.scalar(x.constant_, tensor.type_);
    };
    return {ops, ops.add(op, {output_of(a), output_of(b)}), tensor.type_};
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
  to.bind(node.outputs[0],
          to.ops.add(op.kind == Reduce::Kind::kSum ? "Sum" : "Mean", {x, axes}, {{"keep_dims", true}}));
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
