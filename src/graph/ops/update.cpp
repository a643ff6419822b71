#include "graph/ops/update.h"

namespace cnnbench {

Types Update::infer(const Types& inputs) const {
  const size_t slots = slot_names(optimizer.kind).size();
  expect_count(inputs, 4 + slots);
  const TensorType variable{inputs[0].shape};
  Types expected = {variable, variable, TensorType{}, TensorType{}};
  expected.insert(expected.end(), slots, variable);
  expect_types(inputs, expected);
  return {};
}

}  // namespace cnnbench
