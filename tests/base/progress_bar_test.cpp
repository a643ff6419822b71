#include "base/progress_bar.h"

#include <gmock/gmock.h>

namespace cnnbench::inline base {
namespace {

std::string log_of_progress(double interval) {
  testing::internal::CaptureStderr();  // in a file, which is no terminal
  {
    ProgressBar bar("Working", stderr, interval);
    for (const double share : {0.0, 0.5, 1.5}) {
      bar.show(share);
    }
  }
  return testing::internal::GetCapturedStderr();
}

TEST(ProgressBar, LogsPlainLinesAndOnlyAtItsInterval) {
  EXPECT_THAT(log_of_progress(0),
              testing::MatchesRegex("Working: 50%, [0-9:]+ left\nWorking: 100%, 0:00 left\n"));
  EXPECT_EQ(log_of_progress(3600), "");
}

}  // namespace
}  // namespace cnnbench::inline base
