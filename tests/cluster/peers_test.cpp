#include <gmock/gmock.h>

#include "base/random.h"
#include "base/text.h"
#include "cluster/groups.h"
#include "cluster/heartbeat.h"
#include "cluster/join.h"
#include "cluster/link_speed.h"

namespace cnnbench::cluster {
namespace {

TEST(Address, IsAHostAndAPort) {
  for (const char* text : {"node-7.example:1", "10.0.0.1:65535", "[::1]:2222"}) {
    EXPECT_EQ(parse_address(text).value_or(Address()).text(), text);
  }
  for (const char* text : {"", "a", ":1", "a:", "a:0", "a:65536", "a:-1", "a:1x", "::1:2", "[a]:1", "a b:1",
                           "unix:/a:1", "a,b:1"}) {
    EXPECT_FALSE(parse_address(text)) << text;
  }
}

TEST(Handshake, WelcomesOnlyAMemberOfThisJob) {
  const std::vector<Member> members = {{"worker 0", "a:1"}, {"worker 1", "b:1"}, {"ps 0", "c:1"}};
  const auto fault = [&](const std::string& text) { return check_handshake(text, members, 1).fault; };
  const std::string good = new_handshake(members, 2, 1);
  EXPECT_NE(new_handshake(members, 2, 1), good);
  EXPECT_EQ(fault(good), "");
  EXPECT_THAT(fault("9" + good), testing::HasSubstr("versions"));
  EXPECT_EQ(check_handshake("9" + good + " 7", members, 1).caller, 2);
  EXPECT_THAT(check_handshake(new_handshake({members[0], members[1]}, 2, 1), members, 1).explanation,
              testing::HasSubstr("ps 0 at c:1"));
  EXPECT_THAT(fault(new_handshake(members, 2, 0)), testing::HasSubstr("leads to worker 1"));

  const std::vector<std::string> odd_words = {"0", "1", "2", "3", "4", "-1", "", "x", "4294967298", "1 1"};
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<std::string> words = split(good, ' ');
    for (int change = 0; change < 2; ++change) {
      words[random.below(std::ssize(words))] = odd_words[random.below(std::ssize(odd_words))];
    }
    const HandshakeCheck check = check_handshake(join(words, " "), members, 1);
    ASSERT_TRUE(!check.caller || check.caller == 0 || check.caller == 2);
    ASSERT_TRUE(!check.fault.empty() || (words[2] == "2" && check.caller == 2));
  }
}

TEST(Heartbeat, DamagedBytesAreRefusedOrHarmless) {
  const std::string good =
      encode_heartbeat({.state = MemberState::kFailed, .failure = std::string(9000, 'x')});
  ASSERT_TRUE(decode_heartbeat(good));
  Random random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes = good.substr(0, 1 + random.below(60));
    bytes[random.below(std::ssize(bytes))] = static_cast<char>(random.below(32));
    if (const std::optional<Heartbeat> heartbeat = decode_heartbeat(bytes)) {
      ASSERT_LE(heartbeat->state, MemberState::kFailed);
      ASSERT_EQ(heartbeat->state == MemberState::kFailed, !heartbeat->failure.empty());
      ASSERT_EQ(heartbeat->failure.find('\x1B'), std::string::npos);
    }
  }
}

// A group on a made-up clock, with heartbeats that arrive at once.
class SimulatedGroup {
 public:
  explicit SimulatedGroup(const std::vector<Deadlines>& deadlines) {
    std::vector<std::string> names(deadlines.size());
    std::ranges::generate(names, [rank = 0]() mutable { return "<" + std::to_string(rank++) + ">"; });
    for (const Deadlines& own : deadlines) {
      members.emplace_back(names, static_cast<int>(members.size()), own);
      for (size_t peer = 0; peer < names.size(); ++peer) {
        members.back().arrived(static_cast<int>(peer));
      }
    }
  }

  void run(int seconds, int frozen = -1) {
    for (int tick = 0; tick < 4 * seconds; ++tick) {
      for (int rank = 0; rank < std::ssize(members); ++rank) {
        if (rank != frozen) {
          for (const auto& [peer, heartbeat] : members[rank].advance(0.25)) {
            members[peer].heard(rank, heartbeat);
          }
        }
      }
    }
  }

  std::vector<FailureDetector> members;
};

TEST(FailureDetector, ALargeGroupLearnsOfAFrozenMemberThatFewWatch) {
  SimulatedGroup group(std::vector<Deadlines>(100, {.silence = 2}));
  group.run(4, 50);
  EXPECT_THAT(group.members[1].failure(), testing::StartsWith("<50> has sent no heartbeat"));
  EXPECT_TRUE(group.members[1].may_leave());
}

TEST(FailureDetector, AMemberKeepsThePaceOfAStricterPeer) {
  SimulatedGroup group({{.silence = 0.6}, {.silence = 600}});
  group.run(10);
  EXPECT_EQ(group.members[0].failure(), "");
}

TEST(FailureDetector, OneMayWaitForAsLongAsTheOthersGetOn) {
  SimulatedGroup group(std::vector<Deadlines>(3, {.message = 3}));
  group.members[2].close();
  for (int step = 0; step < 10; ++step) {
    group.members[0].bytes_came(1);
    group.run(1);
  }
  EXPECT_FALSE(group.members[2].is_ending());
  group.members[0].close();
  group.run(4);
  EXPECT_THAT(group.members[2].failure(), testing::HasSubstr("waited for <1>, alive but busy"));
}

TEST(FailureDetector, OneThatStandsByWaitsForTheLivingWithoutADeadline) {
  for (const bool freezes : {false, true}) {
    SimulatedGroup group(std::vector<Deadlines>(2, {.silence = 2, .message = 1}));
    group.members[1].stand_by();
    group.members[1].close();
    group.run(10);
    EXPECT_FALSE(group.members[1].is_ending());
    if (!freezes) {
      group.members[0].close();
    }
    group.run(4, freezes ? 0 : -1);
    EXPECT_TRUE(group.members[1].may_leave());
    EXPECT_EQ(group.members[1].failure().starts_with("<0> has sent no heartbeat"), freezes);
    EXPECT_EQ(group.members[1].failure().empty(), !freezes);
  }
}

// Which links come out slow, if `bandwidth` gives each measurement.
std::vector<std::pair<int, int>> slow_among(int hosts, const std::function<double(int, int)>& bandwidth) {
  const MeasureLink measure = [&](LinkSpeed& link) {
    link.bytes_per_second = std::max(link.bytes_per_second, bandwidth(link.from, link.to));
  };
  std::vector<LinkSpeed> links;
  for (int pair = 0; pair < hosts * hosts; ++pair) {
    if (pair / hosts != pair % hosts) {
      measure(links.emplace_back(LinkSpeed{.from = pair / hosts, .to = pair % hosts}));
    }
  }
  mark_slow_links(links, measure);
  std::vector<std::pair<int, int>> slow;
  for (const LinkSpeed& link : links) {
    if (link.slow) {
      slow.emplace_back(link.from, link.to);
    }
  }
  return slow;
}

TEST(LinkSpeed, HalfSpeedIsNamedEvenIfMostLinksHaveIt) {
  using testing::Pair;
  EXPECT_THAT(slow_among(3, [](int from, int to) { return from == 2 || to == 2 ? 0.55e9 : 1e9; }),
              testing::ElementsAre(Pair(0, 2), Pair(1, 2), Pair(2, 0), Pair(2, 1)));
  EXPECT_THAT(slow_among(2, [](int from, int) { return from == 1 ? 0.5e9 : 1e9; }),
              testing::ElementsAre(Pair(1, 0)));
  EXPECT_EQ(slow_among(8, [](int from, int to) { return from < 5 || to < 5 ? 0.5e9 : 1e9; }).size(), 50);
}

TEST(LinkSpeed, NoiseOnEvenLinksIsNoAlarm) {
  Random random(3);
  for (int trial = 0; trial < 100; ++trial) {
    // Load takes up to half away, and one figure in fifty is far too good.
    const auto noisy = [&](int, int) { return random.below(50) == 0 ? 2e9 : 1e7 * (50 + random.below(50)); };
    ASSERT_THAT(slow_among(2 + trial % 7, noisy), testing::IsEmpty());
  }
}

TEST(LinkSpeed, ALinkIsComparedWithItsOwnKind) {
  std::vector<LinkSpeed> links(6, {.same_host = true, .latency_seconds = 1e-5, .bytes_per_second = 1e10});
  links[0].bytes_per_second = links[1].bytes_per_second = 3e10;  // two cores with a common cache
  links.resize(11, {.from = 1, .latency_seconds = 1e-4, .bytes_per_second = 1e9});
  links[6].bytes_per_second = 0.7e9;
  links[7].bytes_per_second = 0.5e9;
  links[8].latency_seconds = 0.02;
  mark_slow_links(links, [](LinkSpeed& link) {
    link.bytes_per_second = link.bytes_per_second > 0 ? link.bytes_per_second : 1e9;
  });
  for (size_t i = 0; i < links.size(); ++i) {
    EXPECT_EQ(links[i].slow, i == 7 || i == 8) << i;
  }
}

TEST(LinkSpeed, EveryMemberGetsTheSameFigures) {
  const auto group = local_group_of(3);
  std::vector<std::vector<double>> figures(3);
  on_threads(3, [&](int rank) {
    for (const LinkSpeed& link : measure_all_links(*group[rank])) {
      figures[rank].insert(figures[rank].end(), {link.latency_seconds, link.bytes_per_second});
    }
  });
  EXPECT_THAT(figures[0], testing::AllOf(testing::SizeIs(12), testing::Each(testing::Gt(0))));
  EXPECT_THAT(figures, testing::Each(figures[0]));
}

}  // namespace
}  // namespace cnnbench::cluster
