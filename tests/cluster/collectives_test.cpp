#include "cluster/collectives.h"

#include <gmock/gmock.h>

#include <atomic>
#include <map>

#include "base/error.h"
#include "cluster/groups.h"

namespace cnnbench::cluster {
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

struct Nested {
  std::string text;
  std::map<std::string, std::vector<double>> lists;
  std::pair<int, bool> pair;

  static auto fields(auto& self) { return std::tie(self.text, self.lists, self.pair); }
  bool operator==(const Nested&) const = default;
};

TEST(Collectives, CarryNestedValuesExactly) {
  const auto group = local_group_of(2);
  const std::vector<Nested> values = {{},
                                      {std::string("a\0\n", 3), {{"", {}}, {"b", {0.1, 1e300}}}, {-1, true}}};
  on_threads(2, [&](int rank) {
    EXPECT_EQ(all_gather(*group[rank], values[rank]), values);
    if (rank == 1) {
      send_value(*group[1], 0, values);
    } else {
      EXPECT_EQ(receive_value<std::vector<Nested>>(*group[0], 1), values);
    }
  });
}

TEST(Collectives, RefuseAValueThatIsCutShortOrTooLong) {
  const auto group = local_group_of(2);
  const std::string whole = pack_value(Nested{"text", {{"b", {1, 2}}}});
  std::vector<std::string> damaged = {whole + "x", std::string(8, '\xFF') + whole.substr(8)};
  for (size_t size = 0; size < whole.size(); ++size) {
    damaged.push_back(whole.substr(0, size));
  }
  for (const std::string& bytes : damaged) {
    EXPECT_THAT(
        [&] { unpack_value<Nested>(bytes, *group[0], 1); },
        testing::ThrowsMessage<RunError>(testing::StartsWith("member 1 sent member 0 a malformed message")));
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
}  // namespace cnnbench::cluster
