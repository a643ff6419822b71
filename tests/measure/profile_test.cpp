#include <gmock/gmock.h>

#include <chrono>
#include <map>

#include "base/format.h"
#include "graph/layer_names.h"
#include "measure/kernel_tally.h"
#include "measure/verdict.h"
#include "training/rig.h"

namespace cnnbench {
namespace {

TEST(KernelTally, KeepsTheBestTimesAndClaimsNoRoofThatItDoesNotKnow) {
  KernelTally tally;
  const auto add = [&](std::string_view name, double flops, int seconds) {
    const std::chrono::steady_clock::time_point start;
    tally.add({.name = name,
               .flops = flops,
               .bytes = 10,
               .end = start + std::chrono::seconds(seconds),
               .layer = "a"});
  };
  add("conv+relu", 300, 4);
  add("add", 0, 3);
  tally.end_step(7);
  add("add", 0, 2);
  add("conv+relu", 300, 6);
  tally.end_step(8);
  const Profile profile = tally.profile({.flops = 100, .bytes = 10}, 300);
  EXPECT_EQ(profile.ops.at(0).name, "conv");
  EXPECT_EQ(profile.ops.at(0).roof_share(), 0.75);
  EXPECT_FALSE(profile.ops.at(1).is_compute_bound());
  EXPECT_EQ(profile.layers.at(0).seconds, 6);
  EXPECT_EQ(verdict_on({.profile = profile}).limit, Limit::kCompute);
  EXPECT_EQ(verdict_on({.profile = tally.profile({.bytes = 10}, 300)}).limit, Limit::kUnknown);

  KernelTally silent;
  silent.end_step(2);
  const ProfileRow total = silent.profile({.flops = 100, .bytes = 10}, 300).total;
  EXPECT_EQ(total.flops / total.seconds, 150);
  EXPECT_FALSE(total.roof_share());
}

TEST(LayerNames, GiveEachLayerItsGradientsAndUpdates) {
  const Graph graph = build_step_graph(small_model(), kMomentum).graph;
  const std::vector<std::string> names = layer_names(graph);
  std::map<std::string, std::string> ops;
  for (size_t index = 0; index < names.size(); ++index) {
    ops[names[index]] += formatted("{} ", op_name(graph.nodes()[index].op));
  }
  EXPECT_EQ(ops["conv1"], "conv conv_kernel_gradient conv_input_gradient update ");
  EXPECT_THAT(ops["conv0/batchnorm0"],
              testing::ContainsRegex("batch_norm .*relu .*relu_gradient batch_norm_gr"));
  EXPECT_FALSE(ops.contains(""));
}

}  // namespace
}  // namespace cnnbench
