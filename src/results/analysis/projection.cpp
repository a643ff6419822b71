#include "results/analysis/projection.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "results/stored/json_field.h"
#include "results/stored/modest_json.h"
#include "results/stored/reader.h"

namespace cnnbench {
namespace {

nlohmann::ordered_json read_document(const std::filesystem::path& file) {
  try {
    const std::string text = read_stored_text(file).value_or("");
    // Callers say which file they want instead of a log.
    return trim(text).starts_with('{') ? parse_modest_json(text) : nlohmann::ordered_json();
  } catch (const RunError& error) {
    throw RunError(formatted("cannot read '{}': {}", file.string(), error.what()));
  }
}

double bucket_seconds(double bytes, const NodeStep& step, const NodeLink& link, double nodes) {
  if (step.servers >
      0) {  // there and then back, through the nodes' links or the servers', whichever are fewer
    const double sharing = std::max(nodes / static_cast<double>(step.servers), 1.0);
    return 2 * (link.latency_seconds + bytes * sharing / link.bytes_per_second);
  }
  return 2 * (nodes - 1) * (link.latency_seconds + bytes / nodes / link.bytes_per_second);
}

}  // namespace

NodeStep read_node_step(const std::filesystem::path& result_file) {
  const nlohmann::ordered_json document = read_document(result_file);
  const JsonField result(&document);
  const JsonField cluster = result["cluster"];
  NodeStep step{.images = result["config"]["global_batch_size"].number() / cluster["workers"].number(),
                .servers = cluster["servers"].count()};
  for (const JsonField replica : cluster["replicas"].items()) {
    step.own_seconds = std::max(step.own_seconds,
                                replica["compute_seconds"].number() + replica["input_wait_seconds"].number());
  }
  for (const JsonField bucket : cluster["buckets"].items()) {
    step.buckets.push_back(
        {.bytes = bucket["bytes"].count(), .ready_seconds = std::fmax(bucket["ready_seconds"].number(), 0)});
  }
  if (step.buckets.empty() || !(step.own_seconds > 0) || !(step.images > 0) || std::isinf(step.images)) {
    throw RunError(formatted(
        "'{}' has no timeline of gradient buckets. Give the --json file of a training run with two or "
        "more replicas; on GPUs, with --local_parameter_device=cpu.",
        result_file.string()));
  }
  if (const StoredResult whole = read_results(result_file, {.keep_diverged = true}).results.front();
      !whole.sound()) {
    throw RunError(formatted("'{}' is no run to project from: {}", result_file.string(), whole.fault));
  }
  return step;
}

NodeLink read_slowest_link(const std::filesystem::path& pairs_file) {
  const nlohmann::ordered_json document = read_document(pairs_file);
  NodeLink slowest{.latency_seconds = kNoFigure, .bytes_per_second = kNoFigure};
  for (const JsonField link : JsonField(&document)["links"].items()) {
    slowest = {.latency_seconds = std::fmax(slowest.latency_seconds, link["latency_seconds"].number()),
               .bytes_per_second = std::fmin(slowest.bytes_per_second, link["bytes_per_sec"].number())};
  }
  if (!(slowest.latency_seconds >= 0 && slowest.bytes_per_second > 0)) {
    throw RunError(
        formatted("'{}' has no measured link. Give the --json file of cnnbench all_reduce_benchmark pairs.",
                  pairs_file.string()));
  }
  return slowest;
}

double projected_step_seconds(const NodeStep& step, const NodeLink& link, int64_t nodes) {
  const auto count = static_cast<double>(nodes);
  double link_is_free = 0;
  for (const BucketFacts& bucket : step.buckets) {
    link_is_free = std::max(link_is_free, bucket.ready_seconds) +
                   bucket_seconds(static_cast<double>(bucket.bytes), step, link, count);
  }
  const double barrier = 2 * std::ceil(std::log2(count)) * link.latency_seconds;
  return step.own_seconds + (link_is_free - step.buckets.back().ready_seconds) + barrier;
}

}  // namespace cnnbench
