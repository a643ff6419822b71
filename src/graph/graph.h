#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "graph/file_layout.h"
#include "graph/op.h"
#include "graph/value.h"

namespace cnnbench::graph {

enum class Phase : uint8_t { kForward, kBackward, kApply };

using Activation = std::variant<Relu, Unary>;

// Work that passes have fused onto a node's first output y, which becomes activation(y * scale + shift +
// addend). Scale and shift are per channel.
struct Epilogue {
  std::optional<Value> scale;
  std::optional<Value> shift;
  std::optional<Value> addend;
  std::optional<Activation> activation;

  bool empty() const { return !scale && !shift && !addend && !activation; }
  // The activation, if it is a ReLU. A kernel that knows no other is given no other.
  std::optional<Relu> relu() const {
    const Relu* found = activation ? std::get_if<Relu>(&*activation) : nullptr;
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  // The activation, if it is any other.
  std::optional<UnaryFunction> function() const {
    const Unary* found = activation ? std::get_if<Unary>(&*activation) : nullptr;
    return found != nullptr ? std::optional(found->function) : std::nullopt;
  }
};

struct Node {
  Op op;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Phase phase = Phase::kForward;
  Epilogue epilogue;
  std::shared_ptr<const Node> composite;  // the node that this is a part of, if that has been expanded

  const Traits& traits() const { return op_traits(op); }
  template <typename... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(op) || ...);
  }

  // Whether the value is a convolution's weights, or their gradient, and so no activation whatever its rank.
  bool is_weights(Value value) const {
    return (traits().reads_weights && value == inputs[1]) || (traits().fp32_output && value == outputs[0]);
  }

  // The inputs, then the epilogue's values.
  std::vector<Value> reads() const {
    std::vector<Value> values = inputs;
    for (const std::optional<Value>& value : {epilogue.scale, epilogue.shift, epilogue.addend}) {
      if (value) {
        values.push_back(*value);
      }
    }
    return values;
  }
};

// A constant, or with a deviation, a normal distribution about it that is cut at two deviations.
struct Initializer {
  float mean = 0;
  float deviation = 0;
};

struct Variable {
  enum class Role : uint8_t {
    kTrainable,
    kStatistic,  // a moving average, kept by the forward pass
    kSlot,       // an optimizer's state
    kSum,        // of gradients, within one step; it is never saved
  };
  enum class Part : uint8_t { kWeights, kBias, kNorm };

  std::string name;
  Role role = Role::kTrainable;
  Part part = Part::kWeights;
  bool decays = false;  // whether weight decay acts on it
  Initializer initializer;
  // If set, it fills in the initial values in place of the initializer, as from a model's file.
  std::function<void(std::span<float>)> given;
  std::optional<FileLayout> file_layout;  // empty: weight files and checkpoints hold it as the graph does
  std::string layer;                      // for profiles; empty: the scope in its name
  Value value;                            // set by Graph::add_variable()
};

// How a value lies in memory, which only passes change. Shape rules never see it.
struct Storage {
  ElementType element = ElementType::kFloat32;  // a float32 value may be held rounded to a 16-bit type
  // If set, the value is a view: it has no memory of its own, but is some channels of this one.
  std::optional<Value> whole;
  int64_t first_channel = 0;
  bool reshaped = false;  // instead, it is all of that one, in another shape
};

// One step as a list of nodes that run in order. Each value is an input, a variable, or the output of
// exactly one node, and only variables change once they are written.
class Graph {
 public:
  Value add_input(TensorType type);
  Value add_variable(Variable variable, Shape shape);
  // Appends a node to the current phase, and returns its outputs. Throws a GraphError if the inputs do not
  // suit.
  std::vector<Value> add_node(Op op, std::vector<Value> inputs);
  // The same, returning the first output.
  Value add(Op op, std::vector<Value> inputs);
  // Appends the nodes that a composite op expands into, and returns its outputs.
  std::vector<Value> add_expansion(const Op& op, std::span<const Value> inputs);
  // Keeps a value readable once the step has run.
  void add_output(Value value) { outputs_.push_back(value); }
  // Phases follow one another, and none comes back.
  void begin_phase(Phase phase);
  Phase phase() const { return phase_; }

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Value>& outputs() const { return outputs_; }
  const std::vector<Variable>& variables() const { return variables_; }

  int value_count() const { return static_cast<int>(types_.size()); }
  // Adding to the graph invalidates the references that these return.
  const TensorType& type(Value value) const { return types_.at(value.id); }
  const Shape& shape(Value value) const { return type(value).shape; }
  Types types(std::span<const Value> values) const;

  const Storage& storage(Value value) const { return storage_.at(value.id); }
  int64_t stored_bytes(Value value) const {
    return shape(value).elements() * element_bytes(storage(value).element);
  }
  bool is_16_bit(Value value) const { return element_bytes(storage(value).element) == 2; }

  // Whether it only infers, so that what follows from the weights can be kept from step to step.
  bool is_frozen() const;

  // The floating-point operations of one run: those of the convolutions and matrix multiplications.
  double flops() const;

  // For passes. make_node() creates a node's outputs, but leaves it to the caller to place the node.
  Node make_node(Op op, std::vector<Value> inputs, Phase phase);
  std::vector<Node>& mutable_nodes() { return nodes_; }
  std::vector<Variable>& mutable_variables() { return variables_; }
  Storage& mutable_storage(Value value) { return storage_.at(value.id); }
  // Throws a GraphError unless every node suits its shape rule and reads only what is already defined.
  void verify() const;

 private:
  Value add_value(TensorType type);

  std::vector<TensorType> types_;
  std::vector<Storage> storage_;
  std::vector<Node> nodes_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  std::vector<Variable> variables_;
  Phase phase_ = Phase::kForward;
};

// Who defines and who reads each value, as positions in the graph's node list when this was made.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  // Empty for inputs and variables.
  std::optional<size_t> producer(Value value) const { return producers_[value.id]; }
  // In order, once for each time that it is read. An output of the graph has a reader past the last node.
  const std::vector<size_t>& readers(Value value) const { return readers_[value.id]; }

  // For a pass that has moved a value's definition.
  void set_producer(Value value, size_t node) { producers_[value.id] = node; }

 private:
  std::vector<std::optional<size_t>> producers_;
  std::vector<std::vector<size_t>> readers_;
};

// A value with its graph, for writing rules as formulas. Each operation appends a node, and broadcasts. C++
// evaluates operands in any order, so give two operands that both add nodes a statement each.
class Expr {
 public:
  Expr(Graph& graph, Value value) : graph_(&graph), value_(value) {}

  Value value() const { return value_; }
  Shape shape() const { return graph_->shape(value_); }

  // op(*this, others...)
  template <typename... Others>
  Expr then(const Op& op, const Others&... others) const {
    return {*graph_, graph_->add(op, {value_, operand(others)...})};
  }
  // The right operand is an Expr or a float.
  Expr operator+(const auto& b) const { return then(Binary{Arithmetic::kAdd}, b); }
  Expr operator-(const auto& b) const { return then(Binary{Arithmetic::kSubtract}, b); }
  Expr operator*(const auto& b) const { return then(Binary{Arithmetic::kMultiply}, b); }
  Expr operator/(const auto& b) const { return then(Binary{Arithmetic::kDivide}, b); }

 private:
  static Value operand(const Expr& other) { return other.value_; }
  Value operand(float constant) const { return graph_->add(Fill{.value = constant}, {}); }

  Graph* graph_;
  Value value_;
};

}  // namespace cnnbench::graph
