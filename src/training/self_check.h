#pragma once

#include "base/thread_pool.h"
#include "engines/engine.h"
#include "training/step_graph.h"

namespace cnnbench {

struct SelfCheck {
  double worst_error = 0;  // the largest relative error of any tensor
  double tolerance = 0;
};

// Runs a small residual network on `engine` and on the reference engine, in training and forward only, and
// compares logits, loss and the change of each variable. Throws a RunError that names the first tensor to
// disagree. It leaves variables behind in `engine`, so give it one of its own.
SelfCheck run_self_check(Engine& engine, ThreadPool& pool);

// The case itself, for tests: its step, and its weights and batch written into a program compiled from that.
StepGraph self_check_step(bool forward_only);
void feed_self_check(const StepGraph& step, Program& program, ThreadPool& pool);

}  // namespace cnnbench
