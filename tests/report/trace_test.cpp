#include "report/trace.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <vector>

namespace cnnbench::report {
namespace {

// The events after the one that names the process.
nlohmann::json traced_events(const std::vector<TraceSpan>& spans) {
  nlohmann::json events = nlohmann::json::parse(format_chrome_trace(spans, "/cpu:0"))["traceEvents"];
  events.erase(0);
  return events;
}

TEST(ChromeTrace, GivesOverlappingKernelsTheirOwnTracks) {
  std::vector<int> tracks;
  for (const nlohmann::json& event : traced_events({{.seconds = 9},
                                                    {.start_seconds = 1, .seconds = 2},
                                                    {.start_seconds = 2, .seconds = 3},
                                                    {.start_seconds = 3, .seconds = 0}})) {
    tracks.push_back(event["tid"]);
  }
  EXPECT_THAT(tracks, testing::ElementsAre(1, 1, 2, 1));
}

TEST(ChromeTrace, HoldsEveryKernelWithinTheStep) {
  EXPECT_EQ(traced_events({{.seconds = 3}, {.start_seconds = 1, .seconds = 1}})[0]["dur"], 3e6);
  const nlohmann::json late = traced_events({{.seconds = 3}, {.start_seconds = 2, .seconds = 2}});
  EXPECT_EQ(late[0]["dur"], 4e6);
  EXPECT_EQ(late[1]["dur"], 2e6);
}

}  // namespace
}  // namespace cnnbench::report
