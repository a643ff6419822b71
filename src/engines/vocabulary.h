#pragma once

namespace cnnbench::graph {}

namespace cnnbench::engines {

// Nearly every line of an engine names a node, a value or an op, so engines use the graph's names as their
// own.
using namespace graph;  // NOLINT(google-build-using-namespace)

}  // namespace cnnbench::engines
