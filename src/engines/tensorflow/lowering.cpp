#include "engines/tensorflow/lowering.h"

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>
#include <utility>
#include <variant>

#include "base/text.h"
#include "engines/tensorflow/rules.h"

namespace cnnbench::engines::tensorflow {
namespace {

void lower_node(const Node& node, Lowering& to) {
  std::visit(
      [&]<typename Kind>(const Kind& op) {
        if constexpr (HasRule<Kind>) {
          lower(op, node, to);
        } else {
          throw std::logic_error("an op without a rule was not expanded");
        }
      },
      node.op);
}

}  // namespace

bool has_rule(const Node& node) {
  return node.epilogue.empty() &&
         std::visit([]<typename Kind>(const Kind& /*op*/) { return HasRule<Kind>; }, node.op);
}

std::vector<Value> values_to_apply(const Graph& graph, bool only_gradients) {
  std::set<Value> wanted;
  for (const Node& node : graph.nodes()) {
    if (only_gradients && node.is<Update>()) {
      wanted.insert(node.inputs[1]);
    } else if (!only_gradients && node.phase == Phase::kApply) {
      wanted.insert(node.inputs.begin(), node.inputs.end());
    }
  }
  std::vector<Value> values;
  for (const Node& node : graph.nodes()) {
    for (const Value written : node.is<Accumulate>() ? std::vector{node.inputs[0]} : node.outputs) {
      if (node.phase != Phase::kApply && wanted.contains(written)) {
        values.push_back(written);
      }
    }
  }
  return values;
}

std::string node_scope(const Graph& graph, size_t index) {
  // TensorFlow's memory optimizer knows the backward pass by its name.
  constexpr std::array kPhases = {"forward", "gradients", "apply"};
  const Node& node = graph.nodes()[index];
  return formatted("{}/{}_{}", kPhases.at(static_cast<size_t>(node.phase)), index, op_name(node.op));
}

Integers in_layout(Integers nhwc, Form form) {
  if (form.channels_first) {
    std::rotate(nhwc.begin() + 1, nhwc.end() - 1, nhwc.end());
  }
  return nhwc;
}

Attribute layout_attribute(Form form) { return {"data_format", form.channels_first ? "NCHW" : "NHWC"}; }

Operations Lowering::lower(Phase phase) {
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.phase != phase) {
      continue;
    }
    ops.enter(node_scope(graph, index), options.xla_compile && !writes_variables(node.op));
    lower_node(node, *this);
    note_reads(node);
  }
  return std::exchange(writes_, {});
}

const Held& Lowering::held(Value value) {
  if (!held_.contains(value)) {
    const DeviceVariable& source = device_variable(value);
    define(value, source.read(ops, last_write_[value]), {.type = source.type});
  }
  return held_.at(value);
}

Output Lowering::convert(Held tensor, Form form) {
  const Output cast = ops.cast(tensor.output, tensor.form.type, form.type);
  if (tensor.form.channels_first == form.channels_first) {
    return cast;
  }
  return ops.add("Transpose",
                 {cast, ops.integers(form.channels_first ? Integers{0, 3, 1, 2} : Integers{0, 2, 3, 1})});
}

Output Lowering::as(Value value, Form form) {
  const std::tuple key(value, form.type, form.channels_first);
  const auto found = converted_.find(key);
  return found != converted_.end() ? found->second : converted_[key] = convert(held(value), form);
}

Form Lowering::activations_form(Value value) const {
  return {.type = compute_type_,
          .channels_first = layout == DataFormat::kNchw && graph.shape(value).rank() == 4};
}

void Lowering::note_reads(const Node& node) {
  for (const Value input : node.inputs) {
    const auto alias = aliases_.find(input);
    const Value variable = alias != aliases_.end() ? alias->second : input;
    if (node.outputs.empty() || !device_variables_.contains(variable)) {
      continue;
    }
    if (node.is<Broadcast, Concat, Copy, Flatten, Reduce, Reshape, SliceChannels, Transpose>()) {
      aliases_[node.outputs[0]] = variable;
    }
    // Those of the forward pass are behind the barrier. An op that others wait for is not fused.
    if (node.phase == Phase::kBackward) {
      readers_[variable].push_back(held(node.outputs[0]).output.operation);
    }
  }
}

Form Lowering::common_form(const std::vector<Value>& values) {
  Form common;
  for (const Value value : values) {
    const Form form = held(value).form;
    common.type = form.type == DataType::kFloat ? common.type : form.type;
    common.channels_first |= form.channels_first;
  }
  return common;
}

const Node* Lowering::producer(Value value) const {
  const auto found = std::ranges::find_if(
      graph.nodes(), [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found != graph.nodes().end() ? &*found : nullptr;
}

Operations Lowering::readers(Value variable) const {
  Operations all = barrier_;
  if (const auto found = readers_.find(variable); found != readers_.end()) {
    all.insert(all.end(), found->second.begin(), found->second.end());
  }
  return all;
}

void Lowering::note_write(Value variable, TF_Operation* write) {
  writes_.push_back(write);
  last_write_[variable] = {write};
  held_.erase(variable);
  for (const DataType type : {DataType::kFloat, compute_type_}) {
    converted_.erase({variable, type, false});
    converted_.erase({variable, type, true});
  }
}

}  // namespace cnnbench::engines::tensorflow
