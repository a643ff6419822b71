#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <functional>
#include <iostream>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/module.h"
#include "base/random.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "support/temporary_folder.h"

namespace cnnbench::inline base {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ThreadPool, RunsEveryTaskOnceWhateverTheThreadCount) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    Random random(threads);
    for (int loop = 0; loop < 500; ++loop) {
      std::vector<std::atomic<int>> runs(random.below(20));
      std::vector<std::atomic<bool>> busy(threads);
      pool.run(std::ssize(runs), [&](int64_t task, int thread) {
        EXPECT_FALSE(busy.at(thread).exchange(true));
        EXPECT_TRUE(ThreadPool::inside_task());
        ++runs.at(task);
        busy.at(thread) = false;
      });
      ASSERT_TRUE(std::ranges::all_of(runs, [](int count) { return count == 1; }));
    }
    EXPECT_FALSE(ThreadPool::inside_task());
  }
}

TEST(ThreadPool, PassesOnAnExceptionAndKeepsWorking) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.run(50, [](int64_t /*task*/, int /*thread*/) { throw RunError("failed"); }), RunError);
  std::atomic<int64_t> covered = 0;
  pool.run_ranges(103, 10, [&](Range part) { covered += part.size(); });
  EXPECT_EQ(covered, 103);
}

TEST(ThreadPool, LosesNoWakeUpBetweenTheProgramAndAModule) {
  using namespace std::chrono_literals;
  using RunTasks = void (*)(ThreadPool&, int64_t, const std::function<void(int64_t, int)>&);
  const RunTasks run_tasks = load_module_as<RunTasks>({.file = "pool_module"});
  ThreadPool pool(2);
  for (int loop = 0; loop < 5; ++loop) {
    std::this_thread::sleep_for(20ms);  // the worker falls asleep in the program's code
    std::atomic<int> started = 0;
    run_tasks(pool, 2, [&](int64_t /*task*/, int thread) {
      ++started;
      for (const Stopwatch waited; started < 2 && waited.seconds() < 10;) {
        std::this_thread::sleep_for(1ms);
      }
      EXPECT_EQ(started, 2) << "the worker was not woken";
      if (thread == 1) {
        std::this_thread::sleep_for(20ms);  // the caller falls asleep in the module's code
      }
    });
  }
}

TEST(Module, FromAnotherBuildIsRefusedBeforeItsCodeRuns) {
  EXPECT_THAT(
      [] { load_module({.file = "foreign_module", .what = "the toy"}); },
      ThrowsMessage<RunError>(testing::AllOf(
          HasSubstr("foreign_module.so' is from another build"), HasSubstr("0123456789abcdef-01234567"),
          HasSubstr(std::string(build_id())), HasSubstr("from the same sources"))));
  EXPECT_THAT([] { load_module({.file = "unmarked_module", .what = "the toy"}); },
              ThrowsMessage<RunError>(HasSubstr("unmarked_module.so' has no build ID")));
}

TEST(Statistics, MedianAndQuantilesOfUnsortedValues) {
  EXPECT_EQ(median({7}), 7);
  EXPECT_EQ(median({9, 1, 4}), 4);
  EXPECT_EQ(median({9, 1, 4, 2}), 3);
  EXPECT_EQ(quantile({9, 1, 5}, 0), 1);
  EXPECT_EQ(quantile({9, 1, 5}, 0.75), 7);
  EXPECT_EQ(quantile({9, 1, 5}, 1), 9);
}

TEST(Text, AnIntegerIsTheWholeTextAndFitsItsType) {
  EXPECT_EQ(integer_from<int>("-12"), -12);
  EXPECT_EQ(integer_from<uint8_t>("ff", 16), 255);
  for (const char* text : {"", " 1", "+1", "1x", "-1", "256"}) {
    EXPECT_EQ(integer_from<uint8_t>(text), std::nullopt) << text;
  }
}

TEST(FileLock, HasOneHolderAtATime) {
  const TemporaryFolder folder;
  for (const std::filesystem::path& path : {folder.path(), folder.path() / "new"}) {
    {
      const FileLock first(path);
      const FileLock second(path);
      EXPECT_TRUE(first.held() && !first.busy());
      EXPECT_TRUE(second.busy() && !second.held());
    }
    EXPECT_TRUE(FileLock(path).held());
  }
  const FileLock nowhere(folder.path() / "missing/lock");
  EXPECT_EQ(nowhere.open_error(), ENOENT);
  EXPECT_FALSE(nowhere.held() || nowhere.busy());
}

TEST(ThreadPool, FlushesDenormalsOnlyInsideTasks) {
#ifndef __x86_64__
  GTEST_SKIP() << "denormals are flushed only on x86";
#endif
  const volatile float small = 1e-30F;
  ThreadPool(2).run(
      100, [&](int64_t /*task*/, int /*thread*/) { EXPECT_EQ(std::fpclassify(small * 1e-10F), FP_ZERO); });
  EXPECT_EQ(std::fpclassify(small * 1e-10F), FP_SUBNORMAL);
}

TEST(Random, IsSplitMix64) { EXPECT_EQ(Random(0).bits(), 0xE220A8397B1DCDAF); }

TEST(Random, ForksDifferByKeyAndBySeed) {
  EXPECT_EQ(Random(1).fork("a").bits(), Random(1).fork("a").bits());
  EXPECT_NE(Random(1).fork("a").bits(), Random(1).fork("b").bits());
  EXPECT_NE(Random(1).fork(2).bits(), Random(2).fork(1).bits());
}

TEST(Random, TruncatedNormalHasTheRightShape) {
  std::vector<float> values(400000);
  Random(5).fill_truncated_normal(values, 127, 60);
  double sum = 0;
  double squares = 0;
  double within_one_deviation = 0;
  for (const float value : values) {
    sum += value;
    squares += std::pow(value - 127, 2);
    within_one_deviation += std::abs(value - 127) < 60 ? 1 : 0;
  }
  const auto count = static_cast<double>(values.size());
  EXPECT_NEAR(sum / count, 127, 0.4);
  EXPECT_NEAR(std::sqrt(squares / count), 60 * 0.87963, 0.3);
  EXPECT_NEAR(within_one_deviation / count, 0.68269 / 0.95450, 0.004);
  EXPECT_NEAR(std::ranges::min(values), 7.05, 0.051);
  EXPECT_NEAR(std::ranges::max(values), 246.95, 0.051);
}

TEST(Text, FormatsSplitsAndTrims) {
  EXPECT_EQ(format_bytes(1023), "1023 bytes");
  EXPECT_EQ(format_bytes(int64_t{3} << 29), "1.50 GiB");
  EXPECT_EQ(format_bytes(INT64_MAX), "8.00 EiB");
  EXPECT_THAT(split("a,,b,", ','), ElementsAre("a", "", "b", ""));
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
}

TEST(AtomicFile, LeavesTheOldFileAndNothingElseWithoutACommit) {
  const TemporaryFolder folder;
  const auto path = folder.write("result", "old");
  {
    AtomicFile file(path);
    file.write(std::as_bytes(std::span("new")));
  }
  require_writable(path);
  EXPECT_EQ(read_file_if_present(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(AtomicFile, WritesThroughALink) {
  const TemporaryFolder folder;
  const auto target = folder.path() / "target";
  std::filesystem::create_symlink("target", folder.path() / "link");
  for (const char* contents : {"first", "second"}) {
    write_file(folder.path() / "link", contents);
    EXPECT_EQ(read_file_if_present(target), contents);
  }
}

TEST(AtomicFile, KeepsAPrivateFilePrivate) {
  const TemporaryFolder folder;
  const auto path = folder.write("result", "old");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  write_file(path, "new");
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms::owner_all);
}

TEST(AtomicFile, DoesNotWaitForAPipesReader) {
  const TemporaryFolder folder;
  const auto pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THAT([&] { write_file(pipe, "x"); }, ThrowsMessage<RunError>(HasSubstr("reader")));
}

TEST(AtomicFile, JoinsARedirectedConsoleInsteadOfReplacingIt) {
  testing::internal::CaptureStdout();
  std::cout << "before " << std::flush;
  write_file("/dev/stdout", "file");
  std::cout << " after" << std::flush;
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "before file after");
}

TEST(AtomicFile, NamesThePathAndTheRemedy) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { require_writable(folder.path() / "missing/result"); },
              ThrowsMessage<RunError>(AllOf(HasSubstr("missing/result"), HasSubstr("Create its folder"))));
  EXPECT_THAT([&] { require_writable(folder.path()); }, ThrowsMessage<RunError>(HasSubstr("directory")));
  EXPECT_THAT([] { write_file("/dev/full", "x"); }, ThrowsMessage<RunError>(HasSubstr("Free some space")));
}

}  // namespace
}  // namespace cnnbench::inline base
