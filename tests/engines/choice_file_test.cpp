#include "engines/cpu/tuning/choice_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "support/temporary_folder.h"

namespace cnnbench::cpu {
namespace {

class ChoiceFile : public testing::Test {
 protected:
  int64_t entries_in_folder() const {
    return std::distance(std::filesystem::directory_iterator(folder_.path()), {});
  }

  TemporaryFolder folder_;
  std::filesystem::path file_ = folder_.path() / "choices.tsv";
};

// Threads have one pid, as processes on different hosts may, and share nothing here but the folder.
TEST_F(ChoiceFile, KeepsWhatManyWritersAddAtOnceAndIsAlwaysWhole) {
  constexpr int kWriters = 32;
  std::atomic<int> finished = 0;
  std::vector<std::jthread> writers;
  Choices expected = {{"common", "gemm"}};
  for (int writer = 0; writer < kWriters; ++writer) {
    const Choices own = {{formatted("first {}", writer), "onednn"},
                         {formatted("second {}", writer), "winograd"}};
    expected.insert(own.begin(), own.end());
    writers.emplace_back([&, own] {
      add_choices(file_, own);
      add_choices(file_, {{"common", "gemm"}});
      ++finished;
    });
  }
  for (Choices before; finished < kWriters; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const Choices now = read_choices(file_);
    ASSERT_TRUE(std::ranges::includes(now, before) && std::ranges::includes(expected, now));
    before = now;
  }
  EXPECT_EQ(read_choices(file_), expected);
  EXPECT_EQ(entries_in_folder(), 1);
}

TEST_F(ChoiceFile, ClearsTheLockOfAWriterThatDied) {
  std::filesystem::create_directory(file_.string() + ".lock");
  add_choices(file_, {{"a", "gemm"}});
  EXPECT_EQ(read_choices(file_), (Choices{{"a", "gemm"}}));
  EXPECT_EQ(entries_in_folder(), 1);
}

TEST_F(ChoiceFile, GivesOnlyTrueChoicesWhereverItIsCutOff) {
  const Choices whole = {{"conv 1", "gemm_wide"}, {"conv 12", "winograd"}};
  add_choices(file_, whole);
  for (uintmax_t size = std::filesystem::file_size(file_); size-- > 0;) {
    std::filesystem::resize_file(file_, size);
    const Choices part = read_choices(file_);
    EXPECT_TRUE(part.size() < whole.size() && std::ranges::includes(whole, part)) << size;
  }
}

TEST_F(ChoiceFile, ReplacesAForeignFile) {
  Random random(1);
  std::string noise(1 << 16, '\0');
  std::ranges::generate(noise, [&] { return "\t\n\x01\xff"[random.bits() % 4]; });
  write_file(file_, noise + "\n\tgemm\nlayer\t\n\x01\tgemm\n");
  add_choices(file_, {{"a", "gemm"}});
  EXPECT_EQ(read_file_if_present(file_), "a\tgemm\n");
}

TEST_F(ChoiceFile, NeverWaitsForAPipe) {
  ASSERT_EQ(mkfifo(file_.c_str(), 0600), 0);
  EXPECT_THAT(read_choices(file_), testing::IsEmpty());
  EXPECT_THROW(add_choices(file_, {{"a", "gemm"}}), RunError);
  EXPECT_EQ(entries_in_folder(), 1);
}

TEST_F(ChoiceFile, NamesAPlaceThatCannotBeWritten) {
  const std::filesystem::path file = folder_.write("home", "") / "kernels/choices.tsv";
  EXPECT_THAT(read_choices(file), testing::IsEmpty());
  EXPECT_THAT([&] { add_choices(file, {{"a", "gemm"}}); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr(file.string())));
}

}  // namespace
}  // namespace cnnbench::cpu
