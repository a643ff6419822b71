#pragma once

#include <map>
#include <string>
#include <vector>

#include "results/export/tables.h"

namespace cnnbench::results {

struct CaseSummary {
  CaseRuns runs;
  // "passed", "cannot tell", "slow node", "missed threshold" or "failed"
  std::string status = "passed";
  std::vector<std::string> reasons;  // for any status but the first
  std::vector<std::string> notes;    // that leave the status alone

  bool failed() const { return status != "passed" && status != "cannot tell"; }
};

struct NodeFinding {
  NodeStatus status = NodeStatus::kNormal;
  std::string text;  // starts with the node's name
};

// All that `report` finds. The console and every format show this one judgement, so none passes what another
// fails.
struct ResultSummary {
  const StoredResults& results;
  Margins margins;
  std::vector<CaseSummary> cases;
  std::vector<Fleet> fleets;                            // the worst first
  std::vector<History> histories;                       // those with a change or a failure first
  std::map<const StoredResult*, NodeFinding> findings;  // for the runs of nodes that do not pass
  bool fleet_fails = false;
};

// It points into the results.
ResultSummary summarize_results(const StoredResults& results, const Margins& margins = {});

report::TextTable case_table(const ResultSummary& summary);
std::vector<Remarks> case_remarks(const ResultSummary& summary);

}  // namespace cnnbench::results
