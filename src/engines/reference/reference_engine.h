#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "engines/registry.h"

namespace cnnbench::engines::reference {

// The oracle: plain loops that add up in double precision, with no passes and no memory used twice.
std::unique_ptr<Engine> make_engine(const EngineConfig& config, ThreadPool& pool);

}  // namespace cnnbench::engines::reference
