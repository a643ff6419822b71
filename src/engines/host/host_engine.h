#pragma once

#include <memory>

#include "engines/engine.h"
#include "engines/host/host_program.h"

namespace cnnbench {

// What engines that work in ordinary memory share. They differ in their passes and their kernels.
class HostEngine : public Engine {
 public:
  int64_t bytes_needed(const Graph& graph) const final;
  using Engine::compile;
  std::unique_ptr<Program> compile(const CompileRequest& request) final;

 protected:
  HostEngine(ThreadPool& pool, Reuse reuse) : pool_(pool), reuse_(reuse) {}

  ThreadPool& pool() const { return pool_; }

 private:
  virtual void optimize(Graph& graph) const = 0;
  virtual Kernel make_kernel(const Site& site) const = 0;

  HostPlan plan(Graph graph) const;

  ThreadPool& pool_;
  Reuse reuse_;
  VariableStore variables_;
};

}  // namespace cnnbench
