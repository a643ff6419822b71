#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engines/engine.h"

// Asks a run for what TensorFlow can tell about it, and reads the answer.

namespace cnnbench::engines::tensorflow {

// A RunOptions message, which is empty if it asks for nothing.
std::string run_options(bool traces, bool on_gpu, bool keeps_graphs);

// Both take a RunMetadata message. The first gives binary GraphDefs.
std::vector<ExportedGraph> partition_graphs(std::string_view metadata);
void report_kernels(std::string_view metadata, const Graph& graph, bool on_gpu,
                    const KernelObserver& observer);

}  // namespace cnnbench::engines::tensorflow
