#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "results/analysis/cases.h"
#include "results/analysis/estimate.h"

namespace cnnbench {

// From the best to the worst.
enum class Standing : uint8_t { kNormal, kFast, kCannotTell, kSlow, kFailed };

std::string_view name_of(Standing standing);

// A host, or a GPU or NUMA node of one.
struct NodeSpeed {
  std::string name;
  Trials trials;  // none, if it lacks the case
  double images_per_second = kNoFigure;
  double ratio = kNoFigure;  // to the typical node
  Standing standing = Standing::kNormal;
  std::string remark;                   // why it stands so, where its speed does not say
  std::vector<Difference> differences;  // from a typical node, if it stands out
};

// The nodes that ran one case.
struct Fleet {
  std::string case_name;
  double typical_images_per_second = kNoFigure;
  std::vector<NodeSpeed> nodes;  // the failed, and then from the slowest
};

// Tells nodes apart by StoredTrial::unit and the host's name, or else by folder or file.
std::vector<Fleet> find_outliers(const StoredResults& results, const Margins& margins);

// The same for results that need not be of one fleet. Machines with unlike processors or GPUs are not set
// against each other, and where the machines mostly ran unlike sets of cases, none lacks a case.
std::vector<Fleet> find_outliers_among_like_machines(const StoredResults& results, const Margins& margins);

Standing worst_standing(const Fleet& fleet);
Standing worst_standing(const std::vector<Fleet>& fleets);

}  // namespace cnnbench
