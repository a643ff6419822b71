#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cnnbench::report {

// Something that took time in the traced step. Spans are in the order of their starts.
struct TraceSpan {
  std::string name;
  std::string category;
  std::string shapes;
  double flops = 0;
  double start_seconds = 0;  // from the start of the step
  double seconds = 0;
};

// Chrome's trace events, which Perfetto opens.
std::string format_chrome_trace(std::span<const TraceSpan> spans, std::string_view device);

// TensorFlow's StepStats, in protobuf's text form. The step began at `unix_start_seconds`.
std::string format_step_stats(std::span<const TraceSpan> spans, std::string_view device,
                              double unix_start_seconds);

}  // namespace cnnbench::report
