#include <gmock/gmock.h>

#include <cstdio>

#include "base/files.h"
#include "run/watchers/watchers.h"
#include "support/temporary_folder.h"

namespace cnnbench::run {
namespace {

TEST(MlPerfLogger, CountsEachImageOnceThoughServersCountEachWorkersStep) {
  const TemporaryFolder folder;
  const std::filesystem::path log = folder.path() / "log";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(log.c_str(), "w"), std::fclose);
  const report::Console console(file.get());
  const JobConfig alone;
  const Job job(alone, console);
  Devices devices({}, job);
  const StepLoop loop(devices, job);
  RunState run{.console = console,
               .result = {.setup = {.global_batch_size = 10, .training_examples = 100},
                          .final_global_step = 30}};  // 15 steps of two workers
  const MlPerfConfig config;
  make_mlperf_logger(run, loop, loop, config, /*updates_per_round=*/2)->run_ends(run.result);
  EXPECT_THAT(read_file_if_present(log).value(),
              testing::HasSubstr("train_epoch: \"1, but this epoch only has 50% of the examples"));
}

}  // namespace
}  // namespace cnnbench::run
