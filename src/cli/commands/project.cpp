#include "base/format.h"
#include "cli/commands/scaling.h"
#include "cli/commands/table.h"
#include "report/text_table.h"
#include "results/analysis/projection.h"

namespace cnnbench {
namespace {

constexpr double kBytesPerGigabit = 1e9 / 8;

NodeLink chosen_link(const FlagValues& flags) {
  if (!flags.has("links") && !flags.has("link_gbits")) {
    throw UsageError("project needs the network's speed. Give --links, or --link_gbits.");
  }
  NodeLink link = flags.has("links") ? read_slowest_link(flags.text("links")) : NodeLink();
  if (flags.has("link_gbits")) {
    link.bytes_per_second = flags.real("link_gbits") * kBytesPerGigabit;
  }
  if (flags.given("link_latency_us") || !flags.has("links")) {
    link.latency_seconds = flags.real("link_latency_us") / 1e6;
  }
  return link;
}

ExitStatus run_project(std::span<const std::string> arguments, const Console& console) {
  const ParsedFlags parsed = parse_command_flags("project", arguments, 1);
  if (parsed.words.empty()) {
    throw UsageError("after 'project', give the result file of a run with two or more replicas.");
  }
  const NodeLink link = chosen_link(parsed.values);
  const NodeStep step = read_node_step(parsed.words.front());
  std::vector<int64_t> counts = chosen_counts(parsed.values);
  if (counts.empty()) {
    counts = {1, 2, 4, 8, 16, 32, 64, 128, 256};
  }
  std::vector<TableRow> rows = {{"nodes", "step ms", "not hidden ms", "projected images/sec", "efficiency"}};
  for (const int64_t nodes : counts) {
    const double seconds = projected_step_seconds(step, link, nodes);
    rows.push_back({std::to_string(nodes), formatted("{:.1f}", 1e3 * seconds),
                    formatted("{:.1f}", 1e3 * (seconds - step.own_seconds)),
                    formatted("{:.2f}", step.images * static_cast<double>(nodes) / seconds),
                    formatted("{:.0f}%", 100 * step.own_seconds / seconds)});
  }
  console.print(formatted("A projection, not a measurement: {}, on links of {:.3g} Gbit/s and {:.0f} us.",
                          step.servers > 0
                              ? formatted("{} parameter server{}", step.servers, step.servers == 1 ? "" : "s")
                              : std::string("a ring"),
                          link.bytes_per_second / kBytesPerGigabit, link.latency_seconds * 1e6));
  console.print(TextTable{"rrrrr", rows}.text());
  console.note(
      "it takes every node to be as fast as the measured worker, and no switch to be shared. "
      "docs/scaling.md gives its error against real runs.");
  return ExitStatus::kSuccess;
}

}  // namespace

Command project_command() {
  return {.name = "project",
          .usage = "RESULT (--links=FILE | --link_gbits=N) [FLAGS]",
          .summary = "Estimate a run's speed on many nodes, from its step, its buckets and a link's speed.",
          .run = run_project,
          .flags = "links link_gbits link_latency_us counts"};
}

}  // namespace cnnbench
