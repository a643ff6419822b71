#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/log_file.h"
#include "formats/histogram.h"
#include "formats/wire_writer.h"

namespace cnnbench {

// What TensorBoard is told about one step.
class Summary {
 public:
  void add_scalar(std::string_view tag, double value);
  void add_histogram(std::string_view tag, const Histogram& histogram);  // unless it is empty
  // `pixels` is [side, side, 3], in any range: its least value is shown black and its greatest white.
  void add_image(std::string_view tag, std::span<const float> pixels, int64_t side);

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

}  // namespace cnnbench
