#include "engines/autotuner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "support/temporary_folder.h"

namespace cnnbench::engines {
namespace {

class KernelCache : public testing::Test {
 protected:
  int64_t entries_in_folder() const {
    return std::distance(std::filesystem::directory_iterator(folder_.path()), {});
  }

  TemporaryFolder folder_;
  std::filesystem::path file_ = folder_.path() / "choices.tsv";
};

// Threads have one pid, as processes on different hosts may, and share nothing here but the folder.
TEST_F(KernelCache, KeepsWhatManyWritersAddAtOnceAndIsAlwaysWhole) {
  constexpr int kWriters = 32;
  std::atomic<int> finished = 0;
  std::vector<std::jthread> writers;
  KernelChoices expected = {{"common", "gemm"}};
  for (int writer = 0; writer < kWriters; ++writer) {
    const KernelChoices own = {{formatted("first {}", writer), "onednn"},
                               {formatted("second {}", writer), "winograd"}};
    expected.insert(own.begin(), own.end());
    writers.emplace_back([&, own] {
      add_to_kernel_cache(file_, own);
      add_to_kernel_cache(file_, {{"common", "gemm"}});
      ++finished;
    });
  }
  for (KernelChoices before; finished < kWriters; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const KernelChoices now = read_kernel_cache(file_);
    ASSERT_TRUE(std::ranges::includes(now, before) && std::ranges::includes(expected, now));
    before = now;
  }
  EXPECT_EQ(read_kernel_cache(file_), expected);
  EXPECT_EQ(entries_in_folder(), 1);
}

TEST_F(KernelCache, ClearsTheLockOfAWriterThatDied) {
  std::filesystem::create_directory(file_.string() + ".lock");
  add_to_kernel_cache(file_, {{"a", "gemm"}});
  EXPECT_EQ(read_kernel_cache(file_), (KernelChoices{{"a", "gemm"}}));
  EXPECT_EQ(entries_in_folder(), 1);
}

TEST_F(KernelCache, GivesOnlyTrueChoicesWhereverItIsCutOff) {
  const KernelChoices whole = {{"conv 1", "gemm_wide"}, {"conv 12", "winograd"}};
  add_to_kernel_cache(file_, whole);
  for (uintmax_t size = std::filesystem::file_size(file_); size-- > 0;) {
    std::filesystem::resize_file(file_, size);
    const KernelChoices part = read_kernel_cache(file_);
    EXPECT_TRUE(part.size() < whole.size() && std::ranges::includes(whole, part)) << size;
  }
}

TEST_F(KernelCache, ReplacesAForeignFile) {
  Random random(1);
  std::string noise(1 << 16, '\0');
  std::ranges::generate(noise, [&] { return "\t\n\x01\xff"[random.bits() % 4]; });
  write_file(file_, noise + "\n\tgemm\nlayer\t\n\x01\tgemm\n");
  add_to_kernel_cache(file_, {{"a", "gemm"}});
  EXPECT_EQ(read_file_if_present(file_), "a\tgemm\n");
}

TEST_F(KernelCache, NeverWaitsForAPipe) {
  ASSERT_EQ(mkfifo(file_.c_str(), 0600), 0);
  EXPECT_THAT(read_kernel_cache(file_), testing::IsEmpty());
  EXPECT_THROW(add_to_kernel_cache(file_, {{"a", "gemm"}}), RunError);
  EXPECT_EQ(entries_in_folder(), 1);
}

TEST_F(KernelCache, NamesAPlaceThatCannotBeWritten) {
  const std::filesystem::path file = folder_.write("home", "") / "kernels/choices.tsv";
  EXPECT_THAT(read_kernel_cache(file), testing::IsEmpty());
  EXPECT_THAT([&] { add_to_kernel_cache(file, {{"a", "gemm"}}); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr(file.string())));
}

}  // namespace
}  // namespace cnnbench::engines
