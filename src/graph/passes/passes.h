#pragma once

#include <cstdint>
#include <functional>

#include "graph/graph.h"

// Rewrites that keep what a graph computes, but for rounding. Its outputs, and the gradients that updates
// read, keep their Values. Each is correct on its own and in any company; an engine picks those it can run.

namespace cnnbench::graph {

using NodeFilter = std::function<bool(const Node&)>;

// Replaces each composite that `keeps` does not accept with the ops that it expands into, recursively.
void expand_composites(Graph& graph, const NodeFilter& keeps);
// An engine's first pass. Throws a RunError that names the op if one is left that the engine does not
// support.
Graph expand_unsupported(Graph graph, const NodeFilter& supports);

// Drops the nodes on which no output and no variable depends.
void remove_dead_nodes(Graph& graph);

// How many times as large a convolution's weights are in the form in which an engine reads them.
using WeightGrowth = std::function<double(const Node&)>;

// In a graph that only infers, takes the first layers, whose activations are large and weights small, through
// the batch a part at a time. A part's largest tensor has about `part_bytes`, so that it can stay in a cache.
void split_batch(Graph& graph, int64_t part_bytes, const WeightGrowth& growth = {});

// Moves what is the same for every part, such as a folded norm's factors, before that loop, and all else into
// it.
void hoist_from_loop(Graph& graph);

// Says whether an engine can run the node with the epilogue that it has been given.
using EpilogueSupport = NodeFilter;

// Each moves an op into the epilogue of the node before it, if nothing else reads what passes between them.
// An epilogue has a fixed order, so these fuse the most when they run in this one.
void fold_normalize(Graph& graph, const EpilogueSupport& supports);
void fuse_bias(Graph& graph, const EpilogueSupport& supports);
void fuse_add(Graph& graph, const EpilogueSupport& supports);
void fuse_relu(Graph& graph, const EpilogueSupport& supports);  // and any other Activation

// Lets a sum broadcast its operand itself, as the gradient of a mean needs.
void fuse_broadcast(Graph& graph);

// Moves a ReluGradient into the BatchNormGradient that reads it.
void fuse_relu_gradient(Graph& graph);

// The same for any other activation of a batch norm. It has to come before fuse_relu(), which it lets fuse
// the activation, since the backward pass then no longer reads the norm's output.
void fuse_function_gradient(Graph& graph);

// Where the backward pass reads both the input and the output of a batch norm or of a function of
// one element, frees the output after the forward pass and computes it again.
void recompute_norms(Graph& graph);

// The passes below set Storage, and come last, in this order.

// An op that mixes precisions gets a 16-bit output only if this holds, so that statistics and whatever is
// computed from them alone stay in fp32.
bool has_16_bit_input_of_output_size(const Graph& graph, const Node& node);

// Holds in bf16 the activations (the tensors of rank 4) that the nodes which `takes_bf16` read and write, and
// converts them for the others. Weights and their gradients, and the graph's inputs and outputs, stay in
// fp32.
void store_images_in_bf16(Graph& graph, const NodeFilter& takes_bf16);

// Makes the inputs of a Concat, and the output of a SliceChannels or an NHWC Flatten, views of the whole,
// which leaves those ops nothing to copy. `takes_view` says whether a node can read or write that value with
// gaps between its rows.
void share_channels(Graph& graph, const std::function<bool(const Node&, Value)>& takes_view);

}  // namespace cnnbench::graph
