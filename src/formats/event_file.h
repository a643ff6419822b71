#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "formats/protobuf.h"

namespace cnnbench::formats {

// Counts values for TensorBoard. A bucket holds the floats that share their sign, their exponent and the
// first three bits of their fraction, so it is about a tenth as wide as its values, and finding it takes no
// search.
class Histogram {
 public:
  Histogram();

  void add(float value);  // leaves out what is not finite
  bool empty() const { return smallest_ > largest_; }

  std::string serialize() const;  // as a HistogramProto

 private:
  std::vector<int64_t> counts_;  // in order of value
  float smallest_ = std::numeric_limits<float>::max();
  float largest_ = std::numeric_limits<float>::lowest();
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

// What TensorBoard is told about one step.
class Summary {
 public:
  void add_scalar(std::string_view tag, double value);
  void add_histogram(std::string_view tag, const Histogram& histogram);  // unless it is empty
  // `pixels` is [height, width, 1 or 3], in any range: its least value is shown black and its greatest white.
  void add_image(std::string_view tag, std::span<const float> pixels, int64_t height, int64_t width);

  const WireWriter& message() const { return message_; }

 private:
  WireWriter message_;
};

// A new events.out.tfevents.* file in `folder`, which must exist. Each summary can be read as soon as
// write() returns. Every failure is a RunError that names the file.
class EventFile {
 public:
  explicit EventFile(const std::filesystem::path& folder);

  // Tells TensorBoard to forget what earlier runs wrote from this step on, which no checkpoint has kept.
  void start_at(int64_t step);
  void write(int64_t step, const Summary& summary);

 private:
  void write_event(const WireWriter& event);

  LogFile file_;
};

}  // namespace cnnbench::formats
