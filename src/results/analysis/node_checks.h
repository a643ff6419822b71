#pragma once

#include <string>
#include <vector>

#include "results/analysis/outliers.h"

namespace cnnbench {

// What fails a node whatever its speed.

void fail_node(NodeSpeed& node, const std::string& reason);

// Fails those with less memory, or fewer CPUs or GPUs, than half or more of the nodes with their processor.
void check_hardware(Fleet& fleet);

// Fails those whose burn-in gave another checksum than the same arithmetic gave elsewhere.
void check_checksums(Fleet& fleet);

// Adds a failed node to each case that it lacks. With `only_if_planned`, machines that mostly ran unlike sets
// of cases lack none: a scheduler has scattered jobs over them.
void add_missing_nodes(std::vector<Fleet>& fleets, bool only_if_planned);

}  // namespace cnnbench
