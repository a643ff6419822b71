#pragma once

#include <initializer_list>

#include "engines/cuda/lowering/site.h"

// Norms, biases, adds and ReLUs, which one kernel applies, and what that kernel leaves for later ones.

namespace cnnbench::cuda {

// Gives the kernel the node's epilogue and first output, and launches it unless it is deferred.
void launch_with_epilogue(Affine kernel, Site& site);

// A norm whose only reader adds it to another norm is left to that one.
bool is_deferred_norm(const Site& site);
bool has_deferred_addend(const Site& site);

// For a kernel that also sweeps the `others`.
ReluRecord relu_record(const Relu& relu, Value output, std::initializer_list<Rows> others, const Site& site);

}  // namespace cnnbench::cuda
