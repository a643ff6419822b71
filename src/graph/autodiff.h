#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace cnnbench::graph {

// Begins the backward phase and appends ordinary ops that compute, for each source, the gradient of
// sum(target * seed). `seed` has the target's type; for a loss, it is the loss scale. Throws a GraphError if
// the target does not depend on a source, or does so through an op that has no gradient rule. A composite
// without a rule of its own is first expanded in place.
std::vector<Value> differentiate(Graph& graph, Value target, Value seed, std::span<const Value> sources);

// What the gradient rule of one node sees.
class Backward {
 public:
  // What is known of one value of the forward pass.
  struct Flow {
    bool wanted = false;  // it depends on a source
    std::optional<Value> gradient;
    std::vector<std::pair<Range, Value>> slices;  // gradients of some channels, not yet part of `gradient`
  };

  Backward(Graph& graph, Node node, Value dy, std::vector<Flow>& flows);

  Graph& graph() { return graph_; }
  size_t input_count() const { return node_.inputs.size(); }
  Value input(size_t index) const { return node_.inputs.at(index); }
  Shape input_shape(size_t index) const { return graph_.shape(input(index)); }
  Value output(size_t index) const { return node_.outputs.at(index); }
  Value dy() const { return dy_; }  // the gradient of output(0)

  bool wants(size_t index) const { return flows_[input(index).id].wanted; }
  // Contributes to the gradient of an input. derive() first computes it with `op`, unless nothing needs it.
  void give(size_t index, Value gradient);
  void derive(size_t index, Op op, std::vector<Value> operands);
  // For an op whose outputs are the gradients of the first inputs.
  void derive_all(Op op, std::vector<Value> operands);
  void give_channels(size_t index, Range channels, Value gradient);

 private:
  Graph& graph_;
  Node node_;  // a copy, since the graph's list grows
  Value dy_;
  std::vector<Flow>& flows_;
};

}  // namespace cnnbench::graph
