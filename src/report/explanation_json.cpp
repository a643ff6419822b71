#include "report/explanation_json.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/format.h"
#include "measure/step_times.h"
#include "measure/verdict.h"
#include "report/json_values.h"

namespace cnnbench {
namespace {

using Json = nlohmann::ordered_json;

Json latency_json(std::vector<double> seconds) {
  Json json;
  if (!seconds.empty()) {
    std::ranges::sort(seconds);
    json["mean"] = std::accumulate(seconds.begin(), seconds.end(), 0.0) / static_cast<double>(seconds.size());
    json["min"] = seconds.front();
    for (const int percent : {50, 90, 95, 99}) {
      json[formatted("p{}", percent)] = quantile_of_sorted(seconds, percent / 100.0);
    }
    json["max"] = seconds.back();
  }
  return json;
}

Json interval_json(const Result& result) {
  Json json;
  if (const std::optional<double> half_width = relative_half_width(result.timings.step_seconds)) {
    json["confidence"] = kIntervalConfidence;
    json["low"] = result.images_per_second() / (1 + *half_width);
    json["high"] = result.images_per_second() * (1 + *half_width);
    json["relative_half_width"] = *half_width;
    json["groups"] = kIntervalGroups;
  }
  return json;
}

Json verdict_json(const Verdict& verdict) {
  Json json;
  json["limit"] = limit_name(verdict.limit);
  json["summary"] = verdict.summary;
  json["findings"] = Json::array();
  for (const Finding& finding : verdict.findings) {
    Json& entry = json["findings"].emplace_back();
    entry["limit"] = limit_name(finding.limit);
    entry["share"] = finding.share;
    entry["evidence"] = finding.evidence;
    entry["advice"] = finding.advice;
  }
  return json;
}

Json burn_in_json(const Result& result) {
  const BurnIn& burn_in = *result.burn_in;
  const bool ran = burn_in.checks > 0;
  const std::vector<double> speeds =
      window_speeds(result.timings.step_seconds, result.setup.global_batch_size);
  Json json;
  json["passed"] = ran || burn_in.failed() ? Json(!burn_in.failed()) : Json();
  json["checks"] = burn_in.checks;
  json["replicas"] = burn_in.replicas;
  json["covers"] = burn_in.covers_whole_step ? "step" : "forward";
  json["checksum"] = ran ? Json(formatted("{:08x}", burn_in.checksum)) : Json();
  json["mismatches"] = Json::array();
  for (const ChecksumMismatch& mismatch : burn_in.mismatches) {
    Json& entry = json["mismatches"].emplace_back();
    entry["step"] = mismatch.step;
    entry["replica"] = mismatch.replica;
    entry["checksum"] = formatted("{:08x}", mismatch.checksum);
  }
  json["drift"] = value_or_null(drift_of(speeds));
  json["window_images_per_sec"] = speeds;
  return json;
}

Json profile_row_json(const ProfileRow& row) {
  Json json;
  json["name"] = row.name;
  json["calls"] = row.calls;
  json["seconds"] = row.seconds;
  json["flops"] = row.flops;
  json["executed_flops"] = row.executed_flops;
  json["bytes"] = row.bytes;
  json["roof_share"] = value_or_null(row.roof_share());
  json["bound"] = row.roof_share() ? Json(row.is_compute_bound() ? "compute" : "memory") : Json();
  return json;
}

Json profile_rows_json(const std::vector<ProfileRow>& rows) {
  Json json = Json::array();
  for (const ProfileRow& row : rows) {
    json.push_back(profile_row_json(row));
  }
  return json;
}

}  // namespace

void add_explanation(const Result& result, Json& json) {
  json["verdict"] = verdict_json(verdict_on(result));
  json["interval"] = interval_json(result);
  json["latency_seconds"] = latency_json(result.timings.step_seconds);
  if (result.burn_in) {
    json["burn_in"] = burn_in_json(result);
  }
}

Json profile_json(const Profile& profile) {
  Json json;
  json["steps"] = profile.steps;
  json["step_seconds"] = profile.step_seconds;
  json["peaks"]["flops_per_sec"] = value_or_null(profile.peaks.flops);
  json["peaks"]["bytes_per_sec"] = value_or_null(profile.peaks.bytes);
  json["peaks"]["by_size"] = Json::array();
  for (const auto& [size, rate] : profile.peaks.cached_bytes) {
    json["peaks"]["by_size"].push_back({{"bytes", size}, {"bytes_per_sec", rate}});
  }
  json["total"] = profile_row_json(profile.total);
  json["ops"] = profile_rows_json(profile.ops);
  json["layers"] = profile_rows_json(profile.layers);
  return json;
}

}  // namespace cnnbench
