#include <cmath>

#include "base/format.h"
#include "base/text.h"
#include "results/export/escapes.h"
#include "results/export/formats.h"
#include "results/export/survey.h"

namespace cnnbench {
namespace {

// Takes the headings from the first row.
class CsvTable {
 public:
  void text(const char* heading, std::string_view value) { add(heading, csv_text(value)); }
  void number(const char* heading, double value) {
    add(heading, std::isfinite(value) ? formatted("{:.12g}", value) : "");
  }
  void count(const char* heading, int64_t value) { add(heading, value > 0 ? std::to_string(value) : ""); }
  void end_row() {
    rows_ += join(cells_, ",") + "\n";
    cells_.clear();
  }
  std::string finish() const { return join(headings_, ",") + "\n" + rows_; }

 private:
  void add(const char* heading, std::string cell) {
    if (rows_.empty()) {
      headings_.emplace_back(heading);
    }
    cells_.push_back(std::move(cell));
  }

  std::vector<std::string> headings_;
  std::vector<std::string> cells_;
  std::string rows_;
};

std::string run_status(const StoredResult& run, Standing of_its_node) {
  if (run.failure().empty() && of_its_node != Standing::kNormal) {
    return of_its_node == Standing::kFailed ? "failed"
           : of_its_node == Standing::kSlow ? "slow_node"
                                            : "cannot_tell";
  }
  if (!run.trial.status.empty() && (run.trial.status != "passed" || run.sound())) {
    return run.trial.status;
  }
  return run.sound() ? "passed" : "failed";
}

}  // namespace

std::string results_csv(const StoredResults& results, const Margins& margins) {
  Survey survey = survey_results(results, margins);
  CsvTable table;
  for (const CaseRuns& one : group_into_cases(as_trials(results))) {
    for (const StoredResult* run : one.trials) {
      const NodeFinding& finding = survey.findings[run];
      table.text("case", one.name);
      table.count("trial", run->trial.number);
      table.text("label", run->label);
      table.text("status", run_status(*run, finding.standing));
      table.number("images_per_sec", run->sound() ? run->images_per_second : kNoFigure);
      table.number("gflops_per_sec", run->sound() ? run->gigaflops_per_second : kNoFigure);
      table.number("step_p50_seconds", run->step_percentile(0.5));
      table.number("step_p90_seconds", run->step_percentile(0.9));
      table.number("step_p99_seconds", run->step_percentile(0.99));
      table.number("peak_memory_bytes", run->peak_memory_bytes);
      table.number("last_loss", run->last_loss());
      table.number("top_1", run->top_1);
      table.number("top_5", run->top_5);
      for (const char* fact : {"model", "dataset", "input", "mode", "batch_size", "global_batch_size",
                               "replicas", "precision", "engine", "device", "threads", "cpu", "gpu"}) {
        table.text(fact, run->fact(fact));
      }
      table.text("host", run->host);
      table.text("unit", run->trial.unit);
      table.text("time_utc", run->dated_by_file ? "" : date_text(run->unix_seconds));
      table.text("limit", run->explanation.limit);
      std::vector<std::string> codes;
      codes.reserve(run->warnings.size());
      for (const Warning& warning : run->warnings) {
        codes.push_back(warning.code);
      }
      table.text("warnings", join(codes, " "));
      table.text("failure", run->failure().empty() ? finding.text : run->failure());
      table.text("source", run->source);
      table.end_row();
    }
  }
  return table.finish();
}

std::string comparison_csv(const Comparison& comparison) {
  CsvTable table;
  for (const CaseComparison& one : comparison.cases) {
    table.text("case", one.name);
    table.text("verdict", name_of(one.change));
    table.number("baseline_images_per_sec", one.baseline_speed.value);
    table.number("candidate_images_per_sec", one.candidate_speed.value);
    table.number("ratio", one.ratio.value);
    table.number("ratio_low", one.ratio.low);
    table.number("ratio_high", one.ratio.high);
    table.number("baseline_runs", static_cast<double>(sound_trials(one.baseline).size()));
    table.number("candidate_runs", static_cast<double>(sound_trials(one.candidate).size()));
    table.text("paired", one.paired ? "true" : "false");
    table.text("differences", join(difference_lines(one.differences), "; "));
    table.text("remarks", join(one.remarks, " "));
    table.end_row();
  }
  return table.finish();
}

}  // namespace cnnbench
