#include "formats/event_file.h"

#include <png.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/resources.h"
#include "base/wall_time.h"
#include "formats/tfrecord.h"

namespace cnnbench {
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

std::string encode_png(const std::vector<uint8_t>& pixels, int64_t side) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(side),
                  .height = static_cast<png_uint_32>(side),
                  .format = PNG_FORMAT_RGB,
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

void Summary::add_image(std::string_view tag, std::span<const float> pixels, int64_t side) {
  WireWriter image;
  image.add_integer(kHeight, side).add_integer(kWidth, side).add_integer(kChannels, 3);
  image.add_bytes(kEncoded, encode_png(stretch_to_bytes(pixels), side));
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

}  // namespace cnnbench
