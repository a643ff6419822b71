#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "results/analysis/cases.h"
#include "results/analysis/estimate.h"

namespace cnnbench::results {

// From the best to the worst.
enum class NodeStatus : uint8_t { kNormal, kFast, kCannotTell, kSlow, kFailed };

std::string_view name_of(NodeStatus status);

// A host, or a GPU or NUMA node of one.
struct NodeSpeed {
  std::string name;
  Trials trials;  // none, if it lacks the case
  double images_per_second = kNoFigure;
  double ratio = kNoFigure;  // to the typical node
  NodeStatus status = NodeStatus::kNormal;
  std::string remark;                   // the reason for its status, unless that is its speed
  std::vector<Difference> differences;  // from a typical node, if it stands out
};

// The nodes that ran one case.
struct Fleet {
  std::string case_name;
  double typical_images_per_second = kNoFigure;
  std::vector<NodeSpeed> nodes;  // the failed, and then from the slowest
};

// Tells nodes apart by StoredTrial::unit and the host's name, or else by folder or file.
// `only_like_machines` is for results that need not be of one fleet. Machines with unlike processors or GPUs
// are then not compared, and where the machines mostly ran unlike sets of cases, none lacks a case.
std::vector<Fleet> find_outliers(const StoredResults& results, const Margins& margins,
                                 bool only_like_machines = false);

NodeStatus worst_status(const Fleet& fleet);
NodeStatus worst_status(const std::vector<Fleet>& fleets);

}  // namespace cnnbench::results
