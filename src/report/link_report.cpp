#include "report/link_report.h"

#include <algorithm>
#include <utility>

#include "base/mapped.h"
#include "base/text.h"
#include "report/json_text.h"
#include "report/text_table.h"
#include "report/version.h"

namespace cnnbench::report {
namespace {

constexpr double kGigabyte = 1e9;

using JsonFields = std::vector<std::pair<std::string, std::string>>;

std::string joined_fields(const JsonFields& fields, std::string_view separator) {
  return join(
      mapped(fields, [](const auto& field) { return json_string(field.first) + ": " + field.second; }),
      separator);
}

template <typename Items, typename Format>
std::string json_rows(const Items& items, Format format) {
  return "[\n    " + join(mapped(items, format), ",\n    ") + "\n  ]";
}

std::string link_document(std::string_view test, const JsonFields& fields) {
  const JsonFields head = {{"all_reduce_schema_version", "1"},
                           {"cnnbench_version", json_string(version())},
                           {"test", json_string(test)}};
  return "{\n  " + joined_fields(head, ",\n  ") + ",\n  " + joined_fields(fields, ",\n  ") + "\n}";
}

std::string speed_object(const SumSpeed& speed) {
  const JsonFields fields = {{"elements", std::to_string(speed.elements)},
                             {"bytes", std::to_string(speed.bytes)},
                             {"seconds", json_number(speed.seconds)},
                             {"algorithm_bytes_per_sec", json_number(speed.algorithm_bandwidth())},
                             {"bus_bytes_per_sec", json_number(speed.bus_bandwidth())}};
  return "{" + joined_fields(fields, ", ") + "}";
}

std::string link_object(const cluster::LinkSpeed& link) {
  const JsonFields fields = {{"from", std::to_string(link.from)},
                             {"to", std::to_string(link.to)},
                             {"same_host", formatted("{}", link.same_host)},
                             {"latency_seconds", json_number(link.latency_seconds)},
                             {"bytes_per_sec", json_number(link.bytes_per_second)},
                             {"slow", formatted("{}", link.slow)}};
  return "{" + joined_fields(fields, ", ") + "}";
}

std::string slow_link_verdict(const LinkSurvey& survey) {
  constexpr size_t kMostLines = 20;
  std::vector<std::string> lines;
  std::vector<size_t> slow_links_of(survey.members.size());
  for (const cluster::LinkSpeed& link : survey.links) {
    if (link.slow) {
      lines.push_back(formatted("Slow link: {} -> {}: {:.3g} GB/s, {:.0f} us", survey.members[link.from],
                                survey.members[link.to], link.bytes_per_second / kGigabyte,
                                link.latency_seconds * 1e6));
      ++slow_links_of[link.from];
      ++slow_links_of[link.to];
    }
  }
  if (lines.empty()) {
    return "No link is far slower than the others of its kind.";
  }
  const size_t count = lines.size();
  if (count > kMostLines) {
    lines.resize(kMostLines);
    lines.push_back(formatted("... and {} more.", count - kMostLines));
  }
  if (std::ranges::count(slow_links_of, count) == 1) {
    lines.push_back(
        formatted("All slow links lead to or from {}. Check its network card, cable and port.",
                  survey.members[std::ranges::find(slow_links_of, count) - slow_links_of.begin()]));
  }
  return join(lines, "\n");
}

}  // namespace

std::string format_model_sums(const ModelSums& sums) {
  const SumSpeed& one = sums.reduction;
  if (one.replicas == 1) {
    return "Method:      " + sums.method;
  }
  return formatted(
      "Method:      {}\n"
      "Reduction:   {} bytes ({}; {} tensors in {} buckets) in {:.6f} s; the sums are right\n"
      "Bandwidth:   {:.3f} GB/s algorithm, {:.3f} GB/s bus",
      sums.method, one.bytes, format_bytes(one.bytes), sums.tensors, sums.buckets, one.seconds,
      one.algorithm_bandwidth() / kGigabyte, one.bus_bandwidth() / kGigabyte);
}

std::string format_sweep_heading(const std::string& method) {
  return formatted("Method:      {}\n{:>12} {:>12} {:>12} {:>13} {:>13}", method, "size (B)", "elements",
                   "time (us)", "algbw (GB/s)", "busbw (GB/s)");
}

std::string format_sweep_row(const SumSpeed& speed) {
  return formatted("{:>12} {:>12} {:>12.1f} {:>13.4f} {:>13.4f}", speed.bytes, speed.elements,
                   speed.seconds * 1e6, speed.algorithm_bandwidth() / kGigabyte,
                   speed.bus_bandwidth() / kGigabyte);
}

std::string format_link_survey(const LinkSurvey& survey) {
  TextTable table{"llrr", {{"from", "to", "latency (us)", "bandwidth (GB/s)"}}};
  for (const cluster::LinkSpeed& link : survey.links) {
    table.rows.push_back({survey.members[link.from], survey.members[link.to],
                          formatted("{:.1f}", link.latency_seconds * 1e6),
                          formatted("{:.4f}", link.bytes_per_second / kGigabyte)});
  }
  return formatted("Transport:   {}\n{}\n{}", survey.transport, table.text(), slow_link_verdict(survey));
}

std::string link_json(const ModelSums& sums) {
  return link_document("model", {{"model", json_string(sums.model)},
                                 {"method", json_string(sums.method)},
                                 {"replicas", std::to_string(sums.reduction.replicas)},
                                 {"tensors", std::to_string(sums.tensors)},
                                 {"buckets", std::to_string(sums.buckets)},
                                 {"iters_per_step", std::to_string(sums.iters_per_step)},
                                 {"seconds_per_step", json_number(sums.seconds_per_step)},
                                 {"reduction", speed_object(sums.reduction)},
                                 {"step_seconds", json_rows(sums.step_seconds, json_number)}});
}

std::string link_json(const SumSweep& sweep) {
  return link_document("sweep", {{"method", json_string(sweep.method)},
                                 {"replicas", std::to_string(sweep.sizes.at(0).replicas)},
                                 {"sizes", json_rows(sweep.sizes, speed_object)}});
}

std::string link_json(const LinkSurvey& survey) {
  return link_document("pairs", {{"transport", json_string(survey.transport)},
                                 {"members", json_rows(survey.members, json_string)},
                                 {"links", json_rows(survey.links, link_object)}});
}

}  // namespace cnnbench::report
