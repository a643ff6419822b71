#include "measure/fixed_step.h"

#include <gmock/gmock.h>

#include <bit>

#include "training/rig.h"

namespace cnnbench::measure {
namespace {

TEST(FixedStep, NoticesTheLowestBitOfAnyGradient) {
  training::Rig rig(training::small_model(), training::kMomentum);
  rig.step();
  const graph::Graph& graph = rig.replica.step_graph().graph;
  engines::Program& program = rig.replica.program();
  FixedStep fixed(graph, program, true);
  const uint32_t expected = fixed.run();
  size_t backward_kernels = 0;
  program.observe(
      [&](const engines::KernelTime& kernel) { backward_kernels += kernel.phase == "backward" ? 1 : 0; });
  fixed.run();

  for (const graph::Node& node : graph.nodes()) {
    if (node.is<graph::Update>()) {
      size_t left = backward_kernels;
      program.observe([&](const engines::KernelTime& kernel) {
        if (kernel.phase == "backward" && --left == 0) {
          float& value = program.in_host_memory(node.inputs[1]).back();
          value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) ^ 1);
        }
      });
      EXPECT_NE(fixed.run(), expected);
      program.observe({});
      rig.step();
      EXPECT_EQ(fixed.run(), expected);
    }
  }
}

}  // namespace
}  // namespace cnnbench::measure
