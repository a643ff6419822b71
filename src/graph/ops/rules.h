#pragma once

#include <cstddef>
#include <vector>

#include "base/tensor.h"

// An op is a struct of attributes with its rules beside them:
//
//   kName                      for messages and listings
//   Types infer(const Types&)  the outputs' types from the inputs'; throws a GraphError if these do not suit
//   double flops(const Types&) if it has multiply-adds, which count two each; other work is not counted
//   void gradient(Backward&)   if it can be differentiated, which is always through its first output
//   kWritesVariables           if it changes variables among its inputs, and so runs even without a reader

namespace cnnbench {

class Backward;

using Types = std::vector<TensorType>;

// For shape rules. Graph::add() puts the op's name before their messages.
void expect_types(const Types& inputs, const Types& expected);
void expect_count(const Types& inputs, size_t count);
const Shape& expect_rank(const Types& inputs, size_t index, int rank);
// The shape of an input that is seen as [rows, channels].
const Shape& expect_channels(const Types& inputs, size_t index);

}  // namespace cnnbench
