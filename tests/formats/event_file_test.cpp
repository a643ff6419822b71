#include "formats/event_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/random.h"
#include "support/events.h"
#include "support/temporary_folder.h"

namespace cnnbench::formats {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Pair;

std::vector<double> doubles_in(const std::string& message, int number) {
  std::vector<double> values;
  for (WireReader reader(message); const auto field = reader.next_field();) {
    for (size_t at = 0; field->number == number && at < field->payload.size(); at += sizeof(double)) {
      values.push_back(load_little_endian<double>(field->payload.substr(at)));
    }
  }
  return values;
}

TEST(EventFile, CanBeReadWhileItIsOpen) {
  const TemporaryFolder folder;
  EventFile file(folder.path());
  Summary summary;
  summary.add_scalar("loss", 2.5);
  summary.add_histogram("empty", Histogram());
  summary.add_image("picture", std::vector<float>{-1, 0, std::numeric_limits<float>::quiet_NaN()}, 1, 1);
  file.write(300, summary);
  const Events events = read_events(folder.path());
  ASSERT_THAT(events, ElementsAre(Key("loss"), Key("picture")));
  EXPECT_THAT(scalars_of(events, "loss"), ElementsAre(Pair(300, 2.5)));
  EXPECT_THAT(events.at("picture").at(300), HasSubstr("\x89PNG"));
}

TEST(Histogram, CountsEachValueBelowItsBucketsLimit) {
  Random random(1);
  std::vector<float> values(2000);
  Histogram histogram;
  for (float& value : values) {
    value = std::ldexp(random.uniform(-1, 1), static_cast<int>(random.below(200)) - 100);
    histogram.add(value);
  }
  histogram.add(std::numeric_limits<float>::infinity());
  histogram.add(std::numeric_limits<float>::quiet_NaN());
  std::ranges::sort(values);

  const std::string message = histogram.serialize();
  EXPECT_THAT(doubles_in(message, 1), ElementsAre(values.front()));
  EXPECT_THAT(doubles_in(message, 2), ElementsAre(values.back()));
  EXPECT_THAT(doubles_in(message, 3), ElementsAre(values.size()));
  const std::vector<double> limits = doubles_in(message, 6);
  const std::vector<double> counts = doubles_in(message, 7);
  ASSERT_EQ(limits.size(), counts.size());
  double total = 0;
  for (size_t bucket = 0; bucket < limits.size(); ++bucket) {
    total += counts[bucket];
    ASSERT_EQ(total, std::ranges::lower_bound(values, limits[bucket]) - values.begin());
    if (bucket > 0 && counts[bucket] > 0) {
      ASSERT_LE(limits[bucket] - limits[bucket - 1], 0.13 * std::abs(limits[bucket]));
    }
  }
  EXPECT_EQ(total, values.size());
}

}  // namespace
}  // namespace cnnbench::formats
