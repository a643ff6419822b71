#include "engines/host/host_engine.h"

#include <utility>

namespace cnnbench {

HostPlan HostEngine::plan(Graph graph) const {
  optimize(graph);
  graph.verify();
  std::vector<Kernel> kernels;
  for (const Node& node : graph.nodes()) {
    kernels.push_back(make_kernel({.graph = graph, .node = node, .pool = pool_}));
  }
  return {std::move(graph), std::move(kernels), reuse_};
}

int64_t HostEngine::bytes_needed(const Graph& graph) const {
  return plan(graph).memory.bytes + variables_.bytes_to_add(graph);
}

std::unique_ptr<Program> HostEngine::compile(const CompileRequest& request) {
  return request.with_weights(std::make_unique<HostProgram>(plan(request.graph), variables_, pool_));
}

}  // namespace cnnbench
