#include <gmock/gmock.h>

#include <cstdio>

#include "base/files.h"
#include "run/watchers/watchers.h"
#include "support/temporary_folder.h"

namespace cnnbench {
namespace {

TEST(MlPerfLogger, CountsEachImageOnceThoughServersCountEachWorkersStep) {
  const TemporaryFolder folder;
  const std::filesystem::path log = folder.path() / "log";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(log.c_str(), "w"), std::fclose);
  const Console console(file.get());
  const RunConfig config{.setup = {.global_batch_size = 10, .training_examples = 100},
                         .update = {.kind = UpdateRule::Kind::kServers},
                         .job = {.workers = 2},
                         .watch = {.mlperf = MlPerfConfig()}};
  const JobConfig alone;
  const Job job(alone, console);
  LogRelay relay(alone, job, console);
  cnnbench::Run run{.config = config, .console = console, .job = job, .relay = relay};
  run.result.final_global_step = 30;  // 15 steps of both
  make_mlperf_logger(run)->run_ends(run.result);
  EXPECT_THAT(read_file_if_present(log).value(),
              testing::HasSubstr("train_epoch: \"1, but this epoch only has 50% of the examples"));
}

}  // namespace
}  // namespace cnnbench
