#include "formats/event_file.h"

#include <png.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/text.h"
#include "formats/protobuf.h"
#include "formats/record.h"

namespace cnnbench::formats {
namespace {

enum HistogramField : uint8_t { kMinimum = 1, kMaximum, kCount, kSum, kSumOfSquares, kLimits, kCounts };

constexpr int kDroppedBits = 20;
constexpr uint32_t kBuckets = 1U << (32 - kDroppedBits);
constexpr uint32_t kSignBit = 1U << 31;

// An integer that rises with the value, and the way back.
uint32_t rank_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return bits >= kSignBit ? ~bits : bits | kSignBit;
}

float value_of(uint32_t rank) { return std::bit_cast<float>(rank >= kSignBit ? rank - kSignBit : ~rank); }

}  // namespace

Histogram::Histogram() : counts_(kBuckets) {}

void Histogram::add(float value) {
  if (std::isfinite(value)) {
    ++counts_[rank_of(value) >> kDroppedBits];
    smallest_ = std::min(smallest_, value);
    largest_ = std::max(largest_, value);
    sum_ += value;
    sum_of_squares_ += double{value} * value;
  }
}

std::string Histogram::serialize() const {
  // A bucket is given by its upper limit alone, so a run of empty ones is kept as one.
  std::vector<double> limits;
  std::vector<double> counts;
  double total = 0;
  for (uint32_t bucket = 0; bucket + 1 < kBuckets; ++bucket) {
    if (counts_[bucket] > 0 || (total > 0 && counts_[bucket + 1] > 0)) {
      limits.push_back(std::min(value_of((bucket + 1) << kDroppedBits), std::numeric_limits<float>::max()));
      total += counts.emplace_back(counts_[bucket]);
    }
  }
  return WireWriter()
      .add_double(kMinimum, smallest_)
      .add_double(kMaximum, largest_)
      .add_double(kCount, total)
      .add_double(kSum, sum_)
      .add_double(kSumOfSquares, sum_of_squares_)
      .add_doubles(kLimits, limits)
      .add_doubles(kCounts, counts)
      .bytes();
}

namespace {

// The field numbers of TensorFlow's Event, Summary, Summary.Value and Summary.Image.
enum EventField : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
constexpr int kValue = 1;
enum ValueField : uint8_t { kTag = 1, kScalar = 2, kImage = 4, kHistogram = 5 };
enum ImageField : uint8_t { kHeight = 1, kWidth, kChannels, kEncoded };

std::vector<uint8_t> stretch_to_bytes(std::span<const float> values) {
  double low = std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();
  for (const double value : values) {
    if (std::isfinite(value)) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  std::vector<uint8_t> bytes(values.size());
  std::ranges::transform(values, bytes.begin(), [&](double value) {
    return static_cast<uint8_t>(
        std::isfinite(value) && high > low ? std::lround(255 * (value - low) / (high - low)) : 0);
  });
  return bytes;
}

std::string encode_png(const std::vector<uint8_t>& pixels, int64_t height, int64_t width) {
  const bool is_grey = std::ssize(pixels) == height * width;
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = is_grey ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw RunError(formatted("cannot encode an image for TensorBoard: {}. Give --summary_verbosity=2.",
                             std::string_view(image.message)));
  }
  bytes.resize(size);
  return bytes;
}

WireWriter event_at(int64_t step) {
  return WireWriter().add_double(kWallTime, unix_seconds()).add_integer(kStep, step);
}

// TensorBoard reads a folder's files in the order of their names.
std::string new_file_name() {
  return formatted("events.out.tfevents.{:.6f}.{}.{}", unix_seconds(), host_name(), getpid());
}

}  // namespace

void Summary::add_scalar(std::string_view tag, double value) {
  message_.add_message(kValue,
                       WireWriter().add_bytes(kTag, tag).add_float(kScalar, static_cast<float>(value)));
}

void Summary::add_histogram(std::string_view tag, const Histogram& histogram) {
  if (!histogram.empty()) {
    message_.add_message(kValue,
                         WireWriter().add_bytes(kTag, tag).add_bytes(kHistogram, histogram.serialize()));
  }
}

void Summary::add_image(std::string_view tag, std::span<const float> pixels, int64_t height, int64_t width) {
  WireWriter image;
  image.add_integer(kHeight, height)
      .add_integer(kWidth, width)
      .add_integer(kChannels, std::ssize(pixels) / (height * width));
  image.add_bytes(kEncoded, encode_png(stretch_to_bytes(pixels), height, width));
  message_.add_message(kValue, WireWriter().add_bytes(kTag, tag).add_message(kImage, image));
}

EventFile::EventFile(const std::filesystem::path& folder) : file_(folder / new_file_name()) {
  write_event(event_at(0).add_bytes(kFileVersion, "brain.Event:2"));
}

void EventFile::start_at(int64_t step) {
  constexpr int kStatus = 1;
  constexpr int kStart = 1;
  write_event(event_at(step).add_message(kSessionLog, WireWriter().add_integer(kStatus, kStart)));
}

void EventFile::write(int64_t step, const Summary& summary) {
  write_event(event_at(step).add_message(kSummary, summary.message()));
}

void EventFile::write_event(const WireWriter& event) { file_.append(frame_record(event.bytes())); }

}  // namespace cnnbench::formats
