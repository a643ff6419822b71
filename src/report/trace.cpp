#include "report/trace.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/text.h"
#include "formats/protobuf.h"
#include "report/json_text.h"

namespace cnnbench::report {
namespace {

// A viewer needs the spans of one track to nest or to follow each other, so kernels that overlap get tracks
// of their own. The first span is the step, which holds them all.
std::vector<int64_t> tracks_of(std::span<const TraceSpan> spans) {
  constexpr double kRounding = 1e-9;
  std::vector<int64_t> tracks(spans.size(), 1);
  std::vector<double> ends;  // of each track's last kernel
  for (size_t index = 1; index < spans.size(); ++index) {
    const TraceSpan& span = spans[index];
    const auto free =
        std::ranges::find_if(ends, [&](double end) { return end <= span.start_seconds + kRounding; });
    tracks[index] += free - ends.begin();
    (free == ends.end() ? ends.emplace_back() : *free) = span.start_seconds + span.seconds;
  }
  return tracks;
}

// The step has a clock of its own, which starts a little after that of its kernels. A viewer drops a span
// that reaches beyond the one it began in.
double drawn_seconds(std::span<const TraceSpan> spans, size_t index) {
  if (index > 0) {
    return spans[index].seconds;
  }
  const auto end_of = [](const TraceSpan& span) { return span.start_seconds + span.seconds; };
  return end_of(*std::ranges::max_element(spans, {}, end_of)) - spans.front().start_seconds;
}

}  // namespace

std::string format_chrome_trace(std::span<const TraceSpan> spans, std::string_view device) {
  std::string text = formatted(
      "{{\"traceEvents\": [\n"
      R"({{"ph": "M", "name": "process_name", "pid": 1, "args": {{"name": {}}}}})",
      json_string(device));
  const std::vector<int64_t> tracks = tracks_of(spans);
  for (size_t index = 0; index < spans.size(); ++index) {
    const TraceSpan& span = spans[index];
    text += formatted(
        ",\n"
        R"({{"ph": "X", "name": {}, "cat": {}, "pid": 1, "tid": {}, "ts": {:.3f}, "dur": {:.3f}, )"
        R"("args": {{"shapes": {}, "flops": {:.0f}, "gflops_per_sec": {}}}}})",
        json_string(span.name), json_string(span.category), tracks[index], 1e6 * span.start_seconds,
        1e6 * drawn_seconds(spans, index), json_string(span.shapes), span.flops,
        json_number(std::round(span.flops / span.seconds / 1e8) / 10));
  }
  return text + "\n]}\n";
}

std::string format_step_stats(std::span<const TraceSpan> spans, std::string_view device,
                              double unix_start_seconds) {
  std::string text = formatted("dev_stats {{\n  device: {}\n", formats::text_proto_string(device));
  for (size_t index = 0; index < spans.size(); ++index) {
    const TraceSpan& span = spans[index];
    // TensorFlow's timeline takes a label apart as NAME = OP(INPUTS).
    const std::string name = formatted("{}/{}_{}", span.category, span.name, index);
    text += formatted(
        "  node_stats {{\n"
        "    node_name: {0}\n"
        "    all_start_micros: {1}\n"
        "    op_end_rel_micros: {2}\n"
        "    all_end_rel_micros: {2}\n"
        "    timeline_label: {3}\n"
        "  }}\n",
        formats::text_proto_string(name),
        std::llround(1e6 * unix_start_seconds) + std::llround(1e6 * span.start_seconds),
        std::llround(1e6 * span.seconds),
        formats::text_proto_string(formatted("{} = {}()", name, span.name)));
  }
  return text + "}\n";
}

}  // namespace cnnbench::report
