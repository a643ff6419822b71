#include "cluster/collectives.h"

#include <gmock/gmock.h>

#include <atomic>

#include "cluster/groups.h"

namespace cnnbench {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Collectives, ReachEveryMemberOfAGroupOrSubgroup) {
  for (int size = 1; size <= 7; ++size) {
    const auto group = local_group_of(size + 1);
    std::vector<int> ranks;
    std::vector<std::string> texts;
    for (int rank = 0; rank < size; ++rank) {
      ranks.push_back(size - rank);
      texts.emplace_back(rank * 3, static_cast<char>('a' + rank));
    }
    std::atomic<int> arrived = 0;
    on_threads(size, [&](int rank) {
      const auto part = make_subgroup(*group[ranks[rank]], ranks);
      int value = rank + 10;
      broadcast(*part, std::as_writable_bytes(std::span(&value, 1)));
      EXPECT_EQ(value, 10);
      EXPECT_EQ(all_gather(*part, texts[rank]), texts);
      ++arrived;
      barrier(*part);
      EXPECT_EQ(arrived, size);
    });
  }
}

TEST(LocalGroup, AFailureOrAWrongSizeEndsEveryWait) {
  auto group = local_group_of(3);
  const auto send_or_receive = [&](int rank) {
    std::byte bytes[4] = {};
    rank == 0 ? group[0]->send(1, Channel::kWeights, bytes)
              : group[rank]->receive(0, Channel::kWeights, {bytes, 3});
  };
  EXPECT_THAT(errors_of_threads(3, send_or_receive), Each("member 0 sent 4 bytes where member 1 expected 3"));

  group = local_group_of(3);
  EXPECT_THAT(
      errors_of_threads(3, [&](int rank) { rank == 1 ? group[1]->fail("no disk") : send_or_receive(rank); }),
      ElementsAre("member 1 failed: no disk", "", "member 1 failed: no disk"));
}

}  // namespace
}  // namespace cnnbench
