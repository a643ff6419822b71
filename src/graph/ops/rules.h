#pragma once

#include <cstddef>
#include <stdexcept>
#include <vector>

#include "base/tensor.h"

// An op is a struct of attributes with its rules beside them. docs/developers/ops.md says how to add one.
//
//   kName, kTraits              every op has these
//   Types infer(const Types&)   the outputs' types from the inputs'; throws a GraphError if they do not suit
//   double flops(const Types&)  if it has multiply-adds, which count two each; other work is not counted
//   void gradient(Backward&)    if it can be differentiated, which is always through its first output
//   kInputs, expand(inputs)     if other ops can compute it; it then needs no infer(), gradient() or kernel

namespace cnnbench::graph {

class Backward;

using Types = std::vector<TensorType>;

// A network is malformed, as when shapes disagree. Thrown while it is built, never while it runs.
class GraphError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What passes and engines may assume of an op. An op that claims nothing is left unfused, on dense tensors.
struct Traits {
  // Each example of the output depends only on that example of the inputs, so the batch can be split.
  bool per_example = false;
  // Its kernels take activations as rows with a pitch: as views of a wider tensor, and in 16 bits.
  bool takes_views = false;
  // Its kernels take each dense operand in any precision, so that none has to be converted.
  bool mixes_precisions = false;
  // Input 1 is a convolution's weights, which have rank 4 but are not activations.
  bool reads_weights = false;
  // It takes weights or their gradients as plain arrays, so every input has to be fp32.
  bool fp32_inputs = false;
  // Its output is a weight gradient or a long sum, which stays in fp32 in every precision.
  bool fp32_output = false;
  // It changes variables among its inputs, and so runs even if nothing reads its output.
  bool writes_variables = false;
  // Input 1 is the gradient of the variable in input 0.
  bool consumes_gradient = false;
  // It serves the whole network. Profiles count its time to "loss", not to a layer.
  bool outside_layers = false;
};

// For shape rules. Graph::add() puts the op's name before their messages.
void expect_types(const Types& inputs, const Types& expected);
void expect_count(const Types& inputs, size_t count);
void expect_floats(const Types& inputs);
const Shape& expect_rank(const Types& inputs, size_t index, int rank);
// The shape of an input that is seen as [rows, channels].
const Shape& expect_channels(const Types& inputs, size_t index);

}  // namespace cnnbench::graph
