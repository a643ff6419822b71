#include "cluster/launcher.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <utility>
#include <vector>

namespace cnnbench {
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
  EXPECT_THAT(launch_with({{"SLURM_NTASKS", "4"}}), FieldsAre("", 1, 0, 1, 0));
  EXPECT_THAT(launch_with({{"OMPI_COMM_WORLD_SIZE", "8"},
                           {"OMPI_COMM_WORLD_RANK", "5"},
                           {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
                           {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                           {"SLURM_STEP_NUM_TASKS", "2"}}),
              FieldsAre(_, 8, 5, 4, 1));
  EXPECT_THAT(launch_with({{"SLURM_STEP_NUM_TASKS", "9"},
                           {"SLURM_PROCID", "7"},
                           {"SLURM_LOCALID", "1"},
                           {"SLURM_NODEID", "3"},
                           {"SLURM_STEP_TASKS_PER_NODE", "2(x3),3"}}),
              FieldsAre("srun", 9, 7, 3, 1));
  EXPECT_THAT(launch_with({{"PMI_SIZE", "2"}, {"PMI_RANK", "99"}, {"MPI_LOCALNRANKS", "x"}}),
              FieldsAre(_, 2, 1, 1, 0));
}

}  // namespace
}  // namespace cnnbench
