#include "cli/commands/findings.h"

#include "base/format.h"
#include "report/text_table.h"
#include "results/export/escapes.h"
#include "results/export/wording.h"

namespace cnnbench {
namespace {

void print_findings(TextTable table, const std::vector<Remarks>& all_remarks, const Console& console) {
  constexpr size_t kWidestCell = 100;
  for (TableRow& row : table.rows) {
    for (std::string& cell : row) {
      cell = shortened(cell, kWidestCell);
    }
  }
  if (table.rows.size() > 1) {
    console.print(table.text());
  }
  for (const Remarks& remarks : all_remarks) {
    console.print("\n" + one_line(remarks.subject) + ":");
    for (const std::string& line : remarks.lines) {
      console.print("  " + one_line(line));
    }
  }
}

}  // namespace

Margins chosen_margins(const FlagValues& flags) {
  return {.tolerance = flags.real("tolerance") / 100, .run_noise = flags.real("run_noise") / 100};
}

ExitStatus print_comparison(const Comparison& comparison, const Console& console) {
  print_findings(comparison_table(comparison), comparison_remarks(comparison), console);
  console.print("\nverdict: " + comparison_verdict(comparison));
  if (comparison.overall() >= Change::kSlower) {
    return ExitStatus::kFailedRun;
  }
  return comparison.overall() == Change::kCannotTell ? ExitStatus::kCannotTell : ExitStatus::kSuccess;
}

ExitStatus print_outliers(const std::vector<Fleet>& fleets, const Console& console) {
  for (const Fleet& fleet : fleets) {
    console.print(one_line(fleet.case_name) + ": " + fleet_summary(fleet));
    print_findings(fleet_table(fleet), fleet_remarks(fleet), console);
    console.print("");
  }
  console.print("verdict: " + one_line(outlier_verdict(fleets)));
  if (worst_standing(fleets) >= Standing::kSlow) {
    return ExitStatus::kFailedRun;
  }
  return worst_standing(fleets) == Standing::kCannotTell ? ExitStatus::kCannotTell : ExitStatus::kSuccess;
}

void print_histories(const std::vector<History>& histories, const Console& console) {
  for (const History& history : histories) {
    console.print(formatted("{}{}: {}", &history == &histories.front() ? "" : "\n",
                            one_line(history.case_name), history_verdict(history)));
    print_findings(period_table(history), history_remarks(history), console);
  }
}

ExitStatus print_survey(const Survey& survey, const Console& console) {
  print_findings(case_table(survey), case_remarks(survey), console);
  if (survey.fleet_fails) {
    const bool names_a_node = worst_standing(survey.fleets) >= Standing::kSlow;
    console.print("\nverdict: " + (names_a_node ? one_line(outlier_verdict(survey.fleets))
                                                : "failed: a result among those of the nodes is unusable"));
  }
  return survey.fleet_fails ? ExitStatus::kFailedRun : ExitStatus::kSuccess;
}

}  // namespace cnnbench
