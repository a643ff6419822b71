#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// Settings that only some engines heed. EngineRecord::takes() says which.

namespace cnnbench::engines {

struct GpuOptions {
  bool tf32 = true;  // fp32 GEMMs and convolutions may round operands to 10 bits of mantissa
  int64_t workspace_bytes = int64_t{1} << 30;  // the most that one call of a library may have
  std::vector<int> all;                        // the GPU of each replica of this process
};

// As in TensorFlow's GPUOptions, where 0 leaves the choice to it.
struct TensorFlowGpuOptions {
  std::vector<int> visible;  // those of all the replicas of this process
  bool allow_growth = false;
  double memory_fraction = 0;
  bool unified_memory = false;
  bool pins_host_memory = false;
  bool timestamped_allocator = false;
  int64_t tracker_max_interval = 0;
  int64_t tracker_max_bytes = 0;
  int64_t tracker_max_pending = 0;
};

struct TensorFlowOptions {
  // Set before the library is loaded, because it reads some of its settings only from there.
  std::vector<std::pair<std::string, std::string>> environment;
  int64_t inter_op_threads = 0;  // 0: TensorFlow chooses
  bool numa_affinity = false;
  bool xla = false;          // it chooses what to compile
  bool xla_compile = false;  // it is told to compile the forward and backward passes
  bool optimizations = true;
  std::string rewriter_config;  // a RewriterConfig in text form; goes before `optimizations`
  bool freezes = false;         // a graph that only infers gets its weights as constants
  bool resource_variables = false;
  bool single_l2_loss = false;
  TensorFlowGpuOptions gpu;
};

}  // namespace cnnbench::engines
