#pragma once

#include <cstdint>
#include <vector>

#include "engines/cuda/device.h"
#include "engines/variable_table.h"

namespace cnnbench::cuda {

// The variables of one engine: on the device, in fp32, in the graph's layout.
class Variables : public VariableTable {
 public:
  // The new ones start as zeros.
  void add(const Graph& graph, Device& device) {
    const int64_t bytes = bytes_to_add(graph);
    std::byte* memory = allocations_.emplace_back(device.allocate(bytes)).get();
    device.clear(memory, bytes, Stream::kCompute);
    device.finish(Stream::kCompute);
    place(graph, memory);
  }

 private:
  std::vector<Memory> allocations_;
};

}  // namespace cnnbench::cuda
