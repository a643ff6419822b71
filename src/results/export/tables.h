#pragma once

#include <string>
#include <vector>

#include "report/text_table.h"
#include "results/analysis/comparison.h"
#include "results/analysis/history.h"
#include "results/analysis/outliers.h"

namespace cnnbench {

// The words and tables that the console, Markdown and HTML share. Nothing here is escaped yet.

// A figure that is not known is a dash.
std::string speed_text(double images_per_second);
std::string percent_text(double ratio);                                         // "-12.3%" for 0.877
std::string date_text(double unix_seconds);                                     // "2018-11-09 17:04", in UTC
std::string counted(size_t count, std::string_view noun);                       // "1 run", "2 runs"
std::string range_text(const Interval& interval, std::string (*text)(double));  // "0.875 to 0.911"
std::string runs_text(const Trials& trials);  // "3", or "2 of 3" if not all are sound

TextTable comparison_table(const Comparison& comparison);
TextTable fleet_table(const Fleet& fleet);
TextTable period_table(const History& history);

// One for each failure that is not like an earlier one: "trial 2: it diverged".
std::vector<std::string> failure_lines(const Trials& trials);

// A line for each, but one for all that only one side records.
std::vector<std::string> difference_lines(const std::vector<Difference>& differences);

struct Remarks {
  std::string subject;
  std::vector<std::string> lines;
};

// What all cases share comes first, and once.
std::vector<Remarks> comparison_remarks(const Comparison& comparison);
std::vector<Remarks> fleet_remarks(const Fleet& fleet);
std::vector<Remarks> history_remarks(const History& history);

std::string fleet_summary(const Fleet& fleet);  // "12 nodes, typically 99.50 images/sec"

// Each starts with the verdict's own name.
std::string comparison_verdict(const Comparison& comparison);
std::string outlier_verdict(const std::vector<Fleet>& fleets);
std::string history_verdict(const History& history);

}  // namespace cnnbench
