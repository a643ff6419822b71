#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "engines/registry.h"
#include "engines/tensorflow/device_variables.h"
#include "engines/tensorflow/op_writer.h"
#include "graph/graph.h"

namespace cnnbench::engines::tensorflow {

// How a tensor is held. The default is how the graph means it.
struct Form {
  DataType type = DataType::kFloat;
  bool channels_first = false;  // NCHW; only of rank 4

  bool operator==(const Form&) const = default;
};

struct Held {
  Output output;
  Form form;
};

// What a dropout layer's mask follows from, for the program to feed.
struct MaskFeeds {
  Dropout op;
  Value seed;
  Output state;  // of Mask::random, as uint64
  Output keep;
};

// Turns the nodes of a graph into TensorFlow's ops. A copy goes on from where this one stands, so that one
// backward pass can have several endings.
class Lowering {
 public:
  Lowering(OpWriter& writer, const Graph& source, const EngineConfig& config, DataType compute_type)
      : ops(writer),
        graph(source),
        options(config.tensorflow),
        layout(config.layout),
        on_gpu(config.gpu.has_value()),
        compute_type_(compute_type) {}

  void bind(Value value, Output output) { held_[value] = {.output = output}; }
  void bind(Value value, const DeviceVariable& stored) { device_variables_[value] = &stored; }
  // No variable is updated before these have run.
  void update_after(Operations operations) { barrier_ = std::move(operations); }
  // The updates then leave their division out, and with it a pass over every gradient.
  void assume_divisor_of_one() { divides_ = false; }

  // Returns the ops of that phase that write variables.
  Operations lower(Phase phase);
  const std::vector<MaskFeeds>& mask_feeds() const { return mask_feeds_; }

  // The rest is for the rules of the ops.

  OpWriter& ops;
  const Graph& graph;
  const TensorFlowOptions& options;
  DataFormat layout;
  const bool on_gpu;

  const Held& held(Value value);
  Output as(Value value, Form form);
  Output convert(Held tensor, Form form);
  Output plain(Value value) { return as(value, {}); }
  Output weights(Value value) { return as(value, weights_form()); }
  Output activations(Value value) { return as(value, activations_form(value)); }
  Form weights_form() const { return {.type = compute_type_}; }
  Form activations_form(Value value) const;
  // The form in which these meet: plain only if all are.
  Form common_form(const std::vector<Value>& values);
  void define(Value value, Output output, Form form) { held_[value] = {.output = output, .form = form}; }

  const Node* producer(Value value) const;  // null for an input or a variable
  bool divides() const { return divides_; }

  const DeviceVariable& device_variable(Value variable) const { return *device_variables_.at(variable); }
  // What a write to the variable has to wait for. Ops read a variable's own memory, not a copy.
  Operations readers(Value variable) const;
  // Nodes that follow then read the new value.
  void note_write(Value variable, TF_Operation* write);
  void assign(Value variable, Output value) {
    note_write(variable, device_variable(variable).assign(ops, value, readers(variable)));
  }

  // What a node has made that its gradient needs again. Each `make` runs once for a key.
  template <typename Make>
  Output remembered(const std::string& key, const Make& make) {
    const auto found = remembered_.find(key);
    return found != remembered_.end() ? found->second : remembered_[key] = make();
  }
  void add_mask_feeds(const MaskFeeds& feeds) { mask_feeds_.push_back(feeds); }

 private:
  void note_reads(const Node& node);

  DataType compute_type_;
  bool divides_ = true;
  std::map<Value, Held> held_;
  std::map<std::tuple<Value, DataType, bool>, Output> converted_;
  std::map<std::string, Output> remembered_;
  std::map<Value, const DeviceVariable*> device_variables_;
  std::map<Value, Value> aliases_;  // the variable whose memory a value may share, as after a Reshape
  std::map<Value, Operations> readers_;
  std::map<Value, Operations> last_write_;
  Operations barrier_;
  Operations writes_;
  std::vector<MaskFeeds> mask_feeds_;
};

// Whether the node can be lowered. None with an epilogue can: TensorFlow does its own fusing.
bool has_rule(const Node& node);

// What the apply phase reads of the phases before it, in the order that they finish it.
std::vector<Value> values_to_apply(const Graph& graph, bool only_gradients);

// The ops of node number `index` are named below this.
std::string node_scope(const Graph& graph, size_t index);

// NHWC sizes, strides or the like in the order of `form`.
Integers in_layout(Integers nhwc, Form form);
Attribute layout_attribute(Form form);

}  // namespace cnnbench::engines::tensorflow
