#include <gmock/gmock.h>

#include "base/text.h"
#include "cli/program.h"

namespace cnnbench::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ImportLogs : public Executable {
 protected:
  void write_run(const std::string& name, int speed) const {
    folder_.write(name, formatted("Model:       lenet5\ntotal images/sec: {}.00\n", speed));
  }

  std::string imported() const { return shell("cd out && find . -type f | LC_ALL=C sort | xargs").output; }
};

TEST_F(ImportLogs, KeepsFoldersAndAddsNothingTwice) {
  write_run("logs/a/1.log", 111);
  write_run("logs/b/1.log", 222);
  write_run("logs/b/run.2", 333);
  write_run("logs/suite.log", 444);
  ASSERT_EQ(shell("cnnbench import_logs logs out && cnnbench import_logs logs out").status, 0);
  EXPECT_EQ(imported(), "./a/1.json ./b/1.json ./b/run.2.json ./suite-2.json\n");
  EXPECT_THAT(contents("out/b/1.json"), HasSubstr("222"));
}

TEST_F(ImportLogs, ReplacesNothing) {
  write_run("a/1.log", 111);
  write_run("b/1.log", 222);
  write_run("2.log", 333);
  folder_.write("out/2.json", "mine");
  ASSERT_EQ(shell("ln -s ../gone out/2-2.json && for log in a b 2.log b; do cnnbench import_logs $log out || "
                  "exit; done")
                .status,
            0);
  EXPECT_EQ(imported(), "./1.json ./2-3.json ./2.json ./b/1.json\n");
  EXPECT_EQ(contents("out/2.json"), "mine");
  EXPECT_THAT(contents("out/1.json"), HasSubstr("111"));
}

TEST_F(ImportLogs, FailsIfALogIsRefused) {
  write_run("logs/a.log", 111);
  folder_.write("logs/b.log", "{\"log\": \"total images/sec: 5.00\\n\"}\n");
  const Finished run = shell("cnnbench import_logs logs out");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, AllOf(HasSubstr("logs/b.log"), HasSubstr("JSON")));
  EXPECT_EQ(imported(), "./a.json\n");
}

TEST_F(ImportLogs, TakesOneRunFromAllFilesThatItLeft) {
  ASSERT_EQ(
      shell("mkdir run && small --model=lenet --benchmark_log_dir=run/b > run/a.log && cp result.json run")
          .status,
      0);
  for (const char* paths : {"run", "run/b", "run/a.log run/b/*", "result.json run/b"}) {
    const Finished run = shell(formatted("cnnbench report {} --output=r.csv", paths));
    EXPECT_EQ(std::ranges::count(contents("r.csv"), '\n'), 2) << paths << run.errors;
    EXPECT_THAT(contents("r.csv"), AllOf(HasSubstr(",lenet5,"), HasSubstr(",passed,"))) << paths;
  }
  ASSERT_EQ(shell("cnnbench import_logs run/b out").status, 0);
  EXPECT_EQ(imported(), "./benchmark_run.json\n");
}

}  // namespace
}  // namespace cnnbench::cli
