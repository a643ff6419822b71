#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engines/registry.h"
#include "training/step_graph.h"

namespace cnnbench::training {

struct SelfCheck {
  double worst_error = 0;  // the largest relative error of any tensor
  double tolerance = 0;
};

// Proves an engine against the reference engine before it is timed. `graphs` are the steps that the run will
// compile, built for a batch of 1. They decide whether inference, training or both are checked, with which
// optimizer, and which kinds of ops. Without any, it checks each mode that the engine has.
//
// Returns the worst result, or nothing for the reference engine. Throws a RunError that names the first
// tensor to disagree.
std::optional<SelfCheck> check_engine(const engines::EngineConfig& config, ThreadPool& pool,
                                      std::span<const graph::Graph> graphs = {});

// The rest is for tests.

// The configs that between them reach every kernel that a run with `config` may use. None autotunes, so the
// check runs the same way every time.
std::vector<engines::EngineConfig> engines_to_check(const engines::EngineConfig& config);

// The residual network: its step, and its weights and batch written into a program compiled from that.
StepGraph self_check_step(bool forward_only);
void feed_self_check(const StepGraph& step, engines::Program& program, ThreadPool& pool);

}  // namespace cnnbench::training
