#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/text_table.h"
#include "results/analysis/comparison.h"
#include "results/analysis/history.h"
#include "results/analysis/outliers.h"

namespace cnnbench::results {

// Escapes for users' text.

// Valid UTF-8 on one line: what would steer a terminal or reverse the text becomes a space or U+FFFD.
std::string one_line(std::string_view text);

// At most `most` characters, of which one is an ellipsis in the middle if some are left out.
std::string shortened(std::string_view text, size_t most);

// Each of these starts from one_line().
std::string csv_text(std::string_view text);  // quoted as needed, and never a formula
std::string markdown_text(std::string_view text);
std::string markup_text(std::string_view text);  // for HTML and XML, between tags or in quoted attributes

// The cells, tables and verdicts that the console, Markdown and HTML share. None of these is escaped yet.

// A figure that is not known is a dash.
std::string speed_text(double images_per_second);
std::string percent_text(double ratio);                                         // "-12.3%" for 0.877
std::string date_text(double unix_seconds);                                     // "2018-11-09 17:04", in UTC
std::string counted(size_t count, std::string_view noun);                       // "1 run", "2 runs"
std::string range_text(const Interval& interval, std::string (*text)(double));  // "0.875 to 0.911"
std::string runs_text(const Trials& trials);  // "3", or "2 of 3" if not all are usable

report::TextTable comparison_table(const Comparison& comparison);
report::TextTable fleet_table(const Fleet& fleet);
report::TextTable period_table(const History& history);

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

}  // namespace cnnbench::results
