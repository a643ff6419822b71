#include "cluster/launcher.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cnnbench::cluster {
namespace {

Launch launch_with(const std::vector<std::pair<const char*, const char*>>& variables) {
  for (const auto& [name, value] : variables) {
    setenv(name, value, 1);
  }
  const Launch launch = current_launch();
  for (const auto& [name, value] : variables) {
    unsetenv(name);
  }
  return launch;
}

TEST(Launcher, ReadsEachLaunchersVariables) {
  using testing::_;
  using testing::FieldsAre;
  EXPECT_THAT(launch_with({{"SLURM_NTASKS", "4"}}), FieldsAre("", 1, 0, 1, 0, true, true, true));
  EXPECT_THAT(launch_with({{"OMPI_COMM_WORLD_SIZE", "8"},
                           {"OMPI_COMM_WORLD_RANK", "5"},
                           {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
                           {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                           {"SLURM_STEP_NUM_TASKS", "2"}}),
              FieldsAre(_, 8, 5, 4, 1, true, true, true));
  EXPECT_THAT(launch_with({{"SLURM_STEP_NUM_TASKS", "9"},
                           {"SLURM_PROCID", "7"},
                           {"SLURM_LOCALID", "1"},
                           {"SLURM_NODEID", "3"},
                           {"SLURM_STEP_TASKS_PER_NODE", "2(x3),3"}}),
              FieldsAre("srun", 9, 7, 3, 1, true, true, true));
  EXPECT_THAT(launch_with({{"PMI_SIZE", "2"}, {"PMI_RANK", "99"}, {"MPI_LOCALNRANKS", "x"}}),
              FieldsAre(_, 2, 1, 1, 0, true, true, false));
  EXPECT_THAT(
      launch_with({{"PMI_SIZE", "8"}, {"PMI_RANK", "6"}, {"PMI_LOCAL_SIZE", "4"}, {"PMI_LOCAL_RANK", "2"}}),
      FieldsAre(_, 8, 6, 4, 2, true, true, true));
  EXPECT_THAT(launch_with({{"JSM_NAMESPACE_SIZE", "12"},
                           {"JSM_NAMESPACE_RANK", "7"},
                           {"JSM_NAMESPACE_LOCAL_SIZE", "6"},
                           {"JSM_NAMESPACE_LOCAL_RANK", "1"}}),
              FieldsAre("jsrun", 12, 7, 6, 1, true, true, true));
}

TEST(Launcher, TakesTheLocalRankFromTheLauncherThatStartedThisRank) {
  for (const auto& [rank, local_rank] : {std::pair{"PALS_RANKID", "PALS_LOCAL_RANKID"},
                                         {"FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"},
                                         {"SLURM_PROCID", "SLURM_LOCALID"}}) {
    EXPECT_EQ(launch_with({{"PMI_SIZE", "8"}, {"PMI_RANK", "6"}, {rank, "6"}, {local_rank, "2"}}).local_rank,
              2);
    EXPECT_FALSE(
        launch_with({{"PMI_SIZE", "8"}, {"PMI_RANK", "6"}, {rank, "1"}, {local_rank, "0"}}).knows_local_rank);
  }
}

TEST(Launcher, RanksThatCannotBeJoinedAreRefused) {
  const auto expect_refusal = [](const Launch& launch, const char* words) {
    EXPECT_THAT([&] { require_joinable(launch); },
                testing::ThrowsMessage<UsageError>(testing::HasSubstr(words)));
  };
  expect_refusal(launch_with({{"HOROVOD_SIZE", "2"}, {"HOROVOD_RANK", "0"}}), "horovodrun");
  expect_refusal(
      launch_with({{"SLURM_STEP_NUM_TASKS", "2"}, {"WORLD_SIZE", "8"}, {"RANK", "5"}, {"LOCAL_RANK", "1"}}),
      "torchrun");
  for (const char* rank : {"PALS_RANKID", "ALPS_APP_PE", "PMIX_RANK", "PMI_ID"}) {
    expect_refusal(launch_with({{rank, "0"}}), "CNNBENCH_RANKS");
    expect_refusal(launch_with({{rank, "4"}, {"CNNBENCH_RANKS", "4"}}), "CNNBENCH_RANKS");
    EXPECT_EQ(launch_with({{rank, "0"}, {"CNNBENCH_RANKS", "4"}}).ranks, 4);
  }
}

TEST(Launcher, VariablesThatAScriptHasCopiedAreNoOtherLauncher) {
  for (const Launch& launch :
       {launch_with({{"PMI_SIZE", "2"}, {"PMI_RANK", "1"}, {"HOROVOD_SIZE", "2"}, {"HOROVOD_RANK", "1"}}),
        launch_with({{"PALS_RANKID", "1"}, {"WORLD_SIZE", "2"}, {"RANK", "1"}, {"LOCAL_RANK", "1"}})}) {
    EXPECT_NO_THROW(require_joinable(launch));
    EXPECT_EQ(launch.ranks, 2);
  }
  EXPECT_EQ(launch_with({{"WORLD_SIZE", "2"}, {"RANK", "1"}}).ranks, 1);
}

TEST(Launcher, RanksOfOneMachineTakeDifferentGpus) {
  const Launch third{.ranks = 8, .rank = 6, .local_ranks = 4, .local_rank = 2};
  EXPECT_EQ(first_gpu_of_rank(third, 1, 4), 2);
  EXPECT_EQ(first_gpu_of_rank(third, 2, 8), 4);
  EXPECT_EQ(first_gpu_of_rank(third, 2, 2), 0);
  EXPECT_EQ(first_gpu_of_rank(third, 2, 4), std::nullopt);
  EXPECT_EQ(first_gpu_of_rank({.ranks = 8, .knows_local_rank = false}, 1, 4), std::nullopt);
  EXPECT_EQ(first_gpu_of_rank({}, 1, 4), 0);
}

}  // namespace
}  // namespace cnnbench::cluster
