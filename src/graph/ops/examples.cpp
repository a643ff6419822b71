#include "graph/ops/examples.h"

namespace cnnbench {

Types TakeExamples::infer(const Types& inputs) const {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{Shape{x[0] / parts * parts, x[1], x[2], x[3]}}});
  return {{Shape{x[0] / parts, x[1], x[2], x[3]}}};
}

Types PutExamples::infer(const Types& inputs) const {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{x}});
  return {{Shape{x[0] * parts, x[1], x[2], x[3]}}};
}

}  // namespace cnnbench
