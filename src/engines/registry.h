#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "engines/engine.h"

namespace cnnbench {

enum class EngineKind : uint8_t { kCpu, kReference };

struct EngineConfig {
  EngineKind kind = EngineKind::kCpu;
  std::set<std::string> disabled_passes;  // from pass_names(kind)
};

// Every pass of that engine that can be turned off, in order. Opens no device.
std::vector<std::string> pass_names(EngineKind kind);

// The engine borrows `pool`, which must outlive it.
std::unique_ptr<Engine> make_engine(const EngineConfig& config, ThreadPool& pool);

}  // namespace cnnbench
