#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "base/format.h"
#include "base/text.h"
#include "results/export/escapes.h"
#include "results/export/formats.h"
#include "results/export/survey.h"

namespace cnnbench {
namespace {

struct JunitTest {
  std::string name;
  double seconds = 0;
  std::string outcome;  // the element: "failure", "skipped", or empty if it passed
  std::string type;
  std::string message;
  std::vector<std::string> output;
};

std::string junit_document(const std::string& suite, const std::vector<JunitTest>& tests) {
  std::string body;
  double seconds = 0;
  for (const JunitTest& test : tests) {
    seconds += test.seconds;
    body += formatted("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n", markup_text(suite),
                      markup_text(test.name), test.seconds);
    if (!test.outcome.empty()) {
      body += formatted("      <{}{} message=\"{}\"/>\n", test.outcome,
                        test.type.empty() ? "" : " type=\"" + markup_text(test.type) + "\"",
                        markup_text(test.message));
    }
    body += "      <system-out>";
    for (const std::string& line : test.output) {
      body += markup_text(line) + "\n";
    }
    body += "</system-out>\n    </testcase>\n";
  }
  const std::string totals = formatted(R"(tests="{}" failures="{}" errors="0" time="{:.3f}")", tests.size(),
                                       std::ranges::count(tests, "failure", &JunitTest::outcome), seconds);
  return formatted(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
      "  <testsuite name=\"{1}\" {0} skipped=\"{2}\">\n{3}  </testsuite>\n</testsuites>\n",
      totals, markup_text(suite), std::ranges::count(tests, "skipped", &JunitTest::outcome), body);
}

double seconds_taken(const Trials& trials) {
  double seconds = 0;
  for (const StoredResult* run : trials) {
    if (run->trial.wall_seconds >= 0) {
      seconds += run->trial.wall_seconds;
    } else if (run->step_numbers.empty()) {
      seconds = std::accumulate(run->step_seconds.begin(), run->step_seconds.end(), seconds);
    }
  }
  return seconds;
}

// "Ratio: 0.912" for each column but the first.
std::vector<std::string> titled_cells(const TextTable& table, size_t index) {
  std::vector<std::string> lines;
  for (size_t column = 1; column < table.alignments.size(); ++column) {
    lines.push_back(table.rows.front()[column] + ": " + table.rows[index + 1][column]);
  }
  return lines;
}

}  // namespace

std::string results_junit(const StoredResults& results, const Margins& margins) {
  const Survey survey = survey_results(results, margins);
  const TextTable table = case_table(survey);
  std::vector<JunitTest> tests;
  for (const SurveyedCase& one : survey.cases) {
    JunitTest test{.name = one.runs.name,
                   .seconds = seconds_taken(one.runs.trials),
                   .message = join(one.reasons, "; "),
                   .output = titled_cells(table, tests.size())};
    std::ranges::copy(one.notes, std::back_inserter(test.output));
    if (one.failed()) {
      test.outcome = "failure";
      test.type = one.status;
    } else if (!one.reasons.empty()) {
      test.outcome = "skipped";
    }
    tests.push_back(std::move(test));
  }
  const bool named = !results.empty() && !results.front().trial.suite.empty();
  return junit_document(named ? results.front().trial.suite : "cnnbench", tests);
}

std::string comparison_junit(const Comparison& comparison) {
  const TextTable table = comparison_table(comparison);
  // A file of skipped tests would pass.
  const bool nothing_compared = std::ranges::all_of(
      comparison.cases, [](const CaseComparison& one) { return std::isnan(one.ratio.value); });
  std::vector<JunitTest> tests;
  for (const CaseComparison& one : comparison.cases) {
    JunitTest test{.name = one.name,
                   .seconds = seconds_taken(one.candidate),
                   .output = titled_cells(table, tests.size())};
    std::ranges::move(difference_lines(one.differences), std::back_inserter(test.output));
    std::ranges::copy(one.remarks, std::back_inserter(test.output));
    test.message = comparison_verdict({.margins = comparison.margins, .cases = {one}});
    if (one.change >= Change::kSlower || one.other_work ||
        (nothing_compared && one.change == Change::kCannotTell)) {
      test.outcome = "failure";
      test.type = name_of(one.change);
    } else if (one.change == Change::kCannotTell || one.change == Change::kNew) {
      test.outcome = "skipped";
    }
    tests.push_back(std::move(test));
  }
  return junit_document("cnnbench compare", tests);
}

}  // namespace cnnbench
