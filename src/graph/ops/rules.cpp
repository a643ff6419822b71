#include "graph/ops/rules.h"

#include <string>

#include "base/text.h"

namespace cnnbench::graph {
namespace {

std::string describe(const Types& types) {
  std::vector<std::string> words;
  for (const TensorType& type : types) {
    words.push_back(type.to_string());
  }
  return "(" + join(words, ", ") + ")";
}

}  // namespace

void expect_types(const Types& inputs, const Types& expected) {
  if (inputs != expected) {
    throw GraphError(formatted("needs {}, got {}", describe(expected), describe(inputs)));
  }
}

void expect_count(const Types& inputs, size_t count) {
  if (inputs.size() != count) {
    throw GraphError(formatted("needs {} inputs, got {}", count, describe(inputs)));
  }
}

void expect_floats(const Types& inputs) {
  Types floats;
  for (const TensorType& input : inputs) {
    floats.push_back({input.shape});
  }
  expect_types(inputs, floats);
}

const Shape& expect_rank(const Types& inputs, size_t index, int rank) {
  if (index >= inputs.size() || inputs[index].shape.rank() != rank) {
    throw GraphError(formatted("input {} needs rank {}, got {}", index, rank, describe(inputs)));
  }
  return inputs[index].shape;
}

const Shape& expect_channels(const Types& inputs, size_t index) {
  if (index >= inputs.size() || inputs[index].shape.rank() == 0) {
    throw GraphError(formatted("input {} needs a channel axis, got {}", index, describe(inputs)));
  }
  return inputs[index].shape;
}

}  // namespace cnnbench::graph
