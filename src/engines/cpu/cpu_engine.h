#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "engines/engine.h"
#include "engines/precision.h"

namespace cnnbench::cpu {

std::vector<std::string> pass_names();

bool has_bf16();

// The tuned engine: oneDNN, and our own SIMD kernels where those are faster.
std::unique_ptr<Engine> make_engine(Precision precision, const std::set<std::string>& disabled_passes,
                                    ThreadPool& pool);

}  // namespace cnnbench::cpu
