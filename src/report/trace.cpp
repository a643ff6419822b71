#include "report/trace.h"

#include <cmath>

#include "base/format.h"
#include "formats/text_proto.h"
#include "report/json_text.h"

namespace cnnbench {

std::string format_chrome_trace(std::span<const TraceSpan> spans, std::string_view device) {
  std::string text = formatted(
      "{{\"traceEvents\": [\n"
      R"({{"ph": "M", "name": "process_name", "pid": 1, "args": {{"name": {}}}}})",
      json_string(device));
  for (const TraceSpan& span : spans) {
    text += formatted(
        ",\n"
        R"({{"ph": "X", "name": {}, "cat": {}, "pid": 1, "tid": 1, "ts": {:.3f}, "dur": {:.3f}, )"
        R"("args": {{"shapes": {}, "flops": {:.0f}, "gflops_per_sec": {}}}}})",
        json_string(span.name), json_string(span.category), 1e6 * span.start_seconds, 1e6 * span.seconds,
        json_string(span.shapes), span.flops, json_number(std::round(span.flops / span.seconds / 1e8) / 10));
  }
  return text + "\n]}\n";
}

std::string format_step_stats(std::span<const TraceSpan> spans, std::string_view device,
                              double unix_start_seconds) {
  std::string text = formatted("dev_stats {{\n  device: {}\n", text_proto_string(device));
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
        text_proto_string(name),
        std::llround(1e6 * unix_start_seconds) + std::llround(1e6 * span.start_seconds),
        std::llround(1e6 * span.seconds), text_proto_string(formatted("{} = {}()", name, span.name)));
  }
  return text + "}\n";
}

}  // namespace cnnbench
