#pragma once

#include <memory>
#include <vector>

#include "engines/harness.h"
#include "graph/autodiff.h"
#include "graph/builder.h"

namespace cnnbench::engines {

// Two 1x1 convolutions of 16 channels over one pixel, and when training, sgd on the sum of the result.
struct TwoLayers {
  explicit TwoLayers(bool training) : x(graph.add_input({Shape{1, 1, 1, 16}})) {
    Builder builder(graph, {.training = training});
    y = builder.conv(builder.conv(x, {.channels = 16}), {.channels = 16});
    graph.add_output(y);
    kernels = {graph.variables()[0].value, graph.variables()[1].value};
    if (training) {
      const Value one = graph.add(Fill{.value = 1}, {});
      gradients = differentiate(graph, y, graph.add(Fill{.shape = graph.shape(y), .value = 1}, {}), kernels);
      graph.begin_phase(Phase::kApply);
      for (size_t layer = 0; layer < 2; ++layer) {
        graph.add_node(Update{}, {kernels[layer], gradients[layer], one, one});
      }
    }
  }

  std::unique_ptr<Program> compile_with_ones(Engine& engine) const {
    std::unique_ptr<Program> program = engine.compile(graph);
    write_floats(*program, x, Floats(16, 1));
    for (const Value kernel : kernels) {
      write_floats(*program, kernel, Floats(256, 1));
    }
    return program;
  }

  Graph graph;
  Value x;
  Value y;
  std::vector<Value> kernels;
  std::vector<Value> gradients;
};

}  // namespace cnnbench::engines
