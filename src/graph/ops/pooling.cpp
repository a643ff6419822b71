#include "graph/ops/pooling.h"

#include "base/text.h"
#include "graph/autodiff.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

Types MaxPool::infer(const Types& inputs) const {
  constexpr int64_t kMostCells = 256;  // a winner is one byte
  if (window.cells() > kMostCells) {
    throw GraphError(formatted("a window may have {} cells, got {}", kMostCells, window.cells()));
  }
  const Shape y = AveragePool{window}.infer(inputs)[0].shape;
  return {{y}, {y, ElementType::kUint8}};
}

void MaxPool::gradient(Backward& backward) const {
  backward.derive(0, MaxPoolGradient{window}, {backward.dy(), backward.output(1)});
}

Types MaxPoolGradient::infer(const Types& inputs) const {
  const Shape& dy = expect_rank(inputs, 0, 4);
  const TensorType x{window.input_shape(dy[0], dy[3])};
  expect_types(inputs, MaxPool{window}.infer({x}));
  return {x};
}

Types AveragePool::infer(const Types& inputs) const {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{window.input_shape(x[0], x[3])}});
  if (window.is_dilated()) {
    throw GraphError("takes no dilation");
  }
  return {{window.output_shape(x[0], x[3])}};
}

void AveragePool::gradient(Backward& backward) const {
  backward.derive(0, AveragePoolGradient{window}, {backward.dy()});
}

Types AveragePoolGradient::infer(const Types& inputs) const {
  const Shape& dy = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{window.output_shape(dy[0], dy[3])}});
  return {{window.input_shape(dy[0], dy[3])}};
}

Types SpatialMean::infer(const Types& inputs) {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{x}});
  return {{Shape{x[0], x[3]}}};
}

void SpatialMean::gradient(Backward& backward) {
  backward.derive(0, SpatialMeanGradient{backward.input_shape(0)}, {backward.dy()});
}

Types SpatialMeanGradient::infer(const Types& inputs) const {
  expect_types(inputs, SpatialMean::infer({{images}}));
  return {{images}};
}

}  // namespace cnnbench::graph
