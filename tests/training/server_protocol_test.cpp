#include "training/exchange/server_protocol.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "training/exchange/gradients.h"
#include "training/rig.h"

namespace cnnbench::training {
namespace {

std::vector<ServerShare> shares_of_small_model(size_t servers) {
  const StepGraph step = build_step_graph(small_model(), kMomentum);
  return deal_out_variables(step, trainables_by_readiness(step), servers);
}

TEST(ServerShares, GiveEachVariableToTheServerWithTheFewestBytes) {
  std::vector<std::vector<int64_t>> sizes;
  for (const ServerShare& share : shares_of_small_model(2)) {
    sizes.emplace_back();
    for (const ServerTensor& tensor : share.buckets.at(0).tensors) {
      sizes.back().push_back(tensor.elements);
    }
  }
  // The model has, in order: 432, 16, 16, 2304, 16, 5120 and 5.
  EXPECT_THAT(sizes[0], testing::UnorderedElementsAre(432, 16, 5120));
  EXPECT_THAT(sizes[1], testing::UnorderedElementsAre(16, 16, 2304, 5));
}

TEST(ServerShares, AreReadBackOrRefusedWhateverIsDamaged) {
  const std::string text = format_server_share(shares_of_small_model(1).front());
  EXPECT_EQ(format_server_share(parse_server_share(text, "worker 0")), text);
  Random random(2);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = text;
    damaged[random.below(std::ssize(text))] = "-09[],e\""[random.below(8)];
    try {
      for (const ServerBucket& bucket : parse_server_share(damaged, "worker 0").buckets) {
        ASSERT_GT(bucket.elements(), 0) << damaged;
      }
    } catch (const RunError& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("worker 0 sent"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 250);
}

}  // namespace
}  // namespace cnnbench::training
