#include "report/explanation.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/format.h"
#include "measure/step_times.h"
#include "measure/verdict.h"
#include "report/titled_lines.h"

namespace cnnbench {
namespace {

constexpr size_t kMostProfileRows = 20;

std::string giga_rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? formatted("{:.1f}", amount / seconds / 1e9) : "-";
}

std::string profile_line(const ProfileRow& row, double total_seconds, size_t name_width) {
  const std::optional<double> roof = row.roof_share();
  return formatted("{:<{}} {:>9.2f} {:>5.1f}% {:>9} {:>7} {:>5}{}", row.name, name_width, 1e3 * row.seconds,
                   100 * row.seconds / total_seconds, giga_rate(row.executed_flops, row.seconds),
                   giga_rate(row.bytes, row.seconds), roof ? formatted("{:.0f}%", 100 * *roof) : "-",
                   !roof ? "" : (row.is_compute_bound() ? "  compute" : "  memory"));
}

std::string profile_table(std::string_view title, std::vector<ProfileRow> rows, const ProfileRow& total) {
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  if (rows.size() > kMostProfileRows) {
    ProfileRow rest{.name = formatted("{} more", rows.size() - kMostProfileRows + 1)};
    for (; rows.size() >= kMostProfileRows; rows.pop_back()) {
      rest.add(rows.back());
    }
    rows.push_back(rest);
  }
  rows.push_back(total);
  size_t width = 0;
  for (const ProfileRow& row : rows) {
    width = std::max(width, row.name.size());
  }
  std::string table = formatted("{:<{}}        ms   Time   GFLOP/s    GB/s  Roof  Bound\n", title, width);
  for (const ProfileRow& row : rows) {
    table += profile_line(row, total.seconds, width) + "\n";
  }
  return table;
}

std::string describe_peak(std::optional<double> peak, std::string_view unit) {
  return peak ? formatted("{:.1f} {}", *peak / 1e9, unit) : "not known here";
}

std::string describe_interval(const Result& result) {
  const std::optional<double> half_width = relative_half_width(result.timings.step_seconds);
  return half_width
             ? formatted("+/- {:.2f}% at {:.0f}% confidence, within this run of {} steps", 100 * *half_width,
                         100 * kIntervalConfidence, result.timings.step_seconds.size())
             : "too few steps to give one";
}

std::string describe_burn_in(const BurnIn& burn_in) {
  if (burn_in.failed()) {
    return "FAILED, the fixed step's checksum changed";
  }
  if (burn_in.checks == 0) {
    return "no step ran, so nothing was checked";
  }
  return formatted("passed, {} repeats of a fixed step on {} replica{} gave the same {} (checksum {:08x})",
                   burn_in.checks, burn_in.replicas, burn_in.replicas == 1 ? "" : "s",
                   burn_in.covers_whole_step ? "results" : "logits and loss", burn_in.checksum);
}

}  // namespace

std::string format_profile(const Profile& profile) {
  std::string text =
      formatted("\nProfile of {} extra steps. Compute peak: {}. Memory peak: {}.\n\n", profile.steps,
                describe_peak(profile.peaks.flops, "GFLOP/s"), describe_peak(profile.peaks.bytes, "GB/s"));
  text += profile_table("Op", profile.ops, profile.total) + "\n";
  return text + (profile.layers.empty() ? "This engine does not report its kernels.\n"
                                        : profile_table("Layer", profile.layers, profile.total));
}

// Like the summary, it never says "images/sec".
std::string format_explanation(const Result& result) {
  TitledLines lines;
  if (result.wants_interval) {
    lines.add("Interval:", describe_interval(result));
  }
  if (result.burn_in) {
    lines.add("Burn-in:", describe_burn_in(*result.burn_in));
    const std::vector<double> speeds =
        window_speeds(result.timings.step_seconds, result.setup.global_batch_size);
    if (const std::optional<double> drift = drift_of(speeds)) {
      lines.add("Drift:",
                formatted("{:+.1f}%, from {:.1f} examples a second at the start to {:.1f} at the end",
                          100 * *drift, speeds.front(), speeds.back()));
    }
  }
  const Verdict verdict = verdict_on(result);
  lines.add("Verdict:", verdict.summary);
  for (const Finding& finding : verdict.findings) {
    const bool first = &finding == verdict.findings.data();
    lines.add(
        "", first ? finding.evidence : formatted("Also {}: {}", limit_name(finding.limit), finding.evidence));
    lines.add("", finding.advice);
  }
  return lines.text();
}

}  // namespace cnnbench
