#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/floats.h"
#include "base/random.h"
#include "cluster/all_reduce.h"
#include "cluster/groups.h"

namespace cnnbench::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Tensors = std::vector<std::vector<float>>;

struct SumCase {
  int processes = 1;
  int replicas = 1;
  SumOptions options;
  std::vector<int64_t> elements;
};

// Sums in place, and returns the description. A tensor is handed over only once its bucket says that it needs
// it.
std::string sum_over_team(const SumCase& given, std::vector<Tensors>& members) {
  const auto processes = local_group_of(given.processes);
  std::vector<std::vector<std::unique_ptr<Transport>>> replicas(given.processes);
  for (auto& group : replicas) {
    group = local_group_of(given.replicas);
  }
  std::string description;
  on_threads(given.processes * given.replicas, [&](int member) {
    const int process = member / given.replicas;
    const auto sum =
        make_gradient_sum({replicas[process][member % given.replicas].get(), processes[process].get()},
                          given.options, given.elements);
    std::vector<std::span<float>> ready(given.elements.size());
    for (size_t bucket = 0; bucket < sum->buckets().size(); ++bucket) {
      std::copy_n(members[member].begin(), sum->buckets()[bucket].tensors_needed, ready.begin());
      sum->sum(bucket, ready);
    }
    if (member == 0) {
      description = sum->description();
    }
  });
  return description;
}

// Whole numbers this small have exact sums in any order, even in bf16.
void expect_serial_sum(const SumCase& given, Random& random, bool whole_numbers) {
  std::vector<Tensors> members(given.processes * given.replicas);
  Tensors expected;
  for (const int64_t count : given.elements) {
    std::vector<float>& total = expected.emplace_back(count);
    for (Tensors& tensors : members) {
      float* values = tensors.emplace_back(count).data();
      for (int64_t i = 0; i < count; ++i) {
        total[i] += values[i] =
            whole_numbers ? static_cast<float>(random.below(15) - 7) : random.uniform(-1, 1);
      }
    }
  }
  std::vector<Tensors> again = members;
  SCOPED_TRACE(sum_over_team(given, members));
  for (const Tensors& tensors : members) {
    ASSERT_TRUE(tensors == (whole_numbers ? expected : members.front()));
  }
  if (!whole_numbers) {
    sum_over_team(given, again);
    ASSERT_TRUE(again == members);
  }
}

TEST(GradientSum, AgreesWithASerialSumForAnyTeamAndOptions) {
  const std::vector<std::string> specs = {
      "",          "",           "nccl",       "xring",       "xring#3",      "pscpu",
      "psgpu#4",   "nccl/xring", "nccl/rechd", "pscpu/pscpu", "collective#2", "pscpu:20:nccl/rechd:1k:xring",
      "nccl/rechd"};
  Random random(5);
  for (int trial = 0; trial < 150; ++trial) {
    SumCase given{.processes = 1 + static_cast<int>(random.below(2) * random.below(8)),
                  .replicas = 1 + static_cast<int>(random.below(2) * random.below(5)),
                  .options = {.all_reduce_spec = specs[random.below(std::ssize(specs))],
                              .hierarchical_copy = random.below(2) == 0,
                              .gradient_repacking = random.below(2) * random.below(9),
                              .small_gradient_bytes = random.below(2) * random.below(400),
                              .small_gradient_group = random.below(3),
                              .wire = static_cast<TransferType>(random.below(3))}};
    for (int64_t count = random.below(7); count >= 0; --count) {
      given.elements.push_back(random.below(random.below(3) == 0 ? 2000 : 9));
    }
    SCOPED_TRACE(trial);
    expect_serial_sum(given, random, trial % 3 != 0);
  }
}

TEST(GradientSum, SumsTensorsLargerThanAMessage) {
  Random random(6);
  expect_serial_sum(
      {.processes = 3, .options = {.all_reduce_spec = "nccl/rechd"}, .elements = {5, (2 << 20) + 1, 7}},
      random, true);
}

TEST(GradientSum, HierarchicalCopyLosesNoReplica) {
  Random random(7);
  for (int replicas = 2; replicas <= 7; ++replicas) {
    expect_serial_sum({.replicas = replicas, .options = {.hierarchical_copy = true}, .elements = {33}},
                      random, true);
  }
}

TEST(GradientSum, RoundsEvenOneReplicasGradientsToTheWireType) {
  std::vector<Tensors> members = {{{1.001F}}};
  sum_over_team({.options = {.wire = TransferType::kBf16}, .elements = {1}}, members);
  EXPECT_EQ(members[0][0][0], 1);
}

TEST(GradientSum, SaysWhatRan) {
  const auto described = [](int processes, int replicas, const std::string& spec) {
    std::vector<Tensors> members(processes * replicas);
    return sum_over_team({processes, replicas, {.all_reduce_spec = spec}}, members);
  };
  EXPECT_EQ(described(1, 4, "nccl"), "ring among 4 replicas, over this process's memory");
  EXPECT_THAT(described(3, 2, "pscpu#9:1k:nccl/rechd"),
              HasSubstr("2 replicas, then gather-add-scatter in 3 shards up to 1024 elements, else recursive "
                        "halving and doubling among 3 processes"));
}

std::vector<std::vector<int64_t>> block_sizes(const std::vector<int64_t>& elements,
                                              const SumOptions& options) {
  std::vector<std::vector<int64_t>> sizes;
  for (const PlannedBucket& bucket : plan_buckets(elements, {SpecRange()}, options)) {
    sizes.emplace_back();
    for (const ReduceBlock& block : bucket.blocks) {
      sizes.back().push_back(block.elements);
    }
  }
  return sizes;
}

TEST(BucketPlan, PacksSmallTensorsAndKeepsTheLastBucketSmall) {
  EXPECT_THAT(block_sizes({9'000'000, 3, 500'000, 4, 600'000, 5, 6}, {}),
              ElementsAre(ElementsAre(9'000'000), ElementsAre(7, 600'000, 500'000), ElementsAre(11)));
}

TEST(BucketPlan, FollowsRepackingAndSmallGradientFlags) {
  EXPECT_THAT(block_sizes({4, 6, 1}, {.gradient_repacking = 3}),
              ElementsAre(ElementsAre(5), ElementsAre(3), ElementsAre(3)));
  EXPECT_THAT(block_sizes({1, 1, 1, 2, 9, 2}, {.small_gradient_bytes = 8, .small_gradient_group = 1}),
              ElementsAre(ElementsAre(2, 9, 2, 3)));
}

TEST(WireValues, SixteenBitTypesRoundAsTheCompilerDoes) {
  Random random(8);
  for (int trial = 0; trial < 200'000; ++trial) {
    // Half are ties in fp16.
    const auto bits = static_cast<uint32_t>(random.bits());
    const auto value = std::bit_cast<float>(trial % 2 == 0 ? bits : (bits & ~0xFFFU));
    for (const TransferType type : {TransferType::kFp16, TransferType::kBf16}) {
      alignas(2) std::byte stored[2];
      float result = 0;
      encode_values({&value, 1}, {stored, 1, type});
      decode_values({stored, 1, type}, {&result, 1});
      const float expected = type == TransferType::kFp16 ? static_cast<float>(static_cast<_Float16>(value))
                                                         : round_to_bf16(value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(result)
                                    : std::bit_cast<uint32_t>(result) == std::bit_cast<uint32_t>(expected))
          << value;
    }
  }
}

TEST(AllReduceSpec, ReadsRangesShardsAndLimits) {
  const std::vector<SpecRange> ranges = parse_all_reduce_spec("psgpu#4:32k:nccl/xring:9000000000T:xring#2");
  ASSERT_EQ(ranges.size(), 3);
  EXPECT_EQ(ranges[0].shards, 4);
  EXPECT_EQ(ranges[0].limit, 32768);
  EXPECT_EQ(ranges[1].algorithm, "nccl/xring");
  EXPECT_GT(ranges[1].limit, int64_t{1} << 62);
  for (const char* wrong :
       {"ring", "xring#", "xring#0", "xring#1#2", "xring:1k", "xring:k:nccl", "xring::nccl", ":"}) {
    EXPECT_THROW(parse_all_reduce_spec(wrong), UsageError) << wrong;
  }
}

TEST(AllReduceSpec, AnyTextIsReadOrRefused) {
  const std::vector<std::string> words = {"xring", "pscpu", ":",  ":",           "#", "2",
                                          "k",     "-",     "0x", "99999999999", "/"};
  Random random(9);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string spec = "xring";
    for (int64_t count = random.below(6); count > 0; --count) {
      spec += words[random.below(std::ssize(words))];
    }
    try {
      for (const SpecRange& range : parse_all_reduce_spec(spec)) {
        ASSERT_TRUE(range.shards > 0 && range.limit > 0) << spec;
      }
    } catch (const UsageError& error) {
      ASSERT_THAT(error.what(), HasSubstr(spec));
    }
  }
}

}  // namespace
}  // namespace cnnbench::cluster
