#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "results/analysis/cases.h"
#include "results/analysis/estimate.h"

namespace cnnbench::results {

// What became of a case, from the best to the worst.
enum class Change : uint8_t { kNew, kSame, kNotSlower, kFaster, kCannotTell, kSlower, kFailed };

std::string_view name_of(Change change);  // "cannot tell"

struct CaseComparison {
  std::string name;
  Trials baseline;  // either may be empty
  Trials candidate;
  Interval baseline_speed;
  Interval candidate_speed;
  Interval ratio;  // the candidate's speed over the baseline's
  double p_value = 1;
  bool paired = false;
  bool other_work = false;  // the sides ran unlike networks or modes, so that no number of trials would tell
  std::vector<std::string> slow_nodes;  // that are slower, whatever the others are
  Change change = Change::kCannotTell;
  std::vector<std::string> remarks;  // whole sentences
  std::vector<Difference> differences;
};

struct Comparison {
  Margins margins;
  std::vector<CaseComparison> cases;

  Change overall() const;  // the worst
};

// Why a candidate that keeps up with these usable runs may still have slowed down, as a clause about the
// baseline: "was disturbed in every run". Empty if they are a fair standard.
std::string baseline_bias(const Trials& baseline, const StoredResult& candidate);

// Of a baseline's platforms, the one that `candidate` ran on, or else the fastest, which lets no slowdown
// pass.
const CaseRuns& platform_to_compare(const std::vector<CaseRuns>& platforms, const StoredResult& candidate);

// Takes each side as one case. Trials are paired if StoredTrial::pairing says so.
CaseComparison compare_trials(const Trials& baseline, const Trials& candidate, const Margins& margins);

// Matches the cases of both sides, and allows for their number. The comparison points into the results.
Comparison compare_results(const StoredResults& baseline, const StoredResults& candidate,
                           const Margins& margins);

}  // namespace cnnbench::results
