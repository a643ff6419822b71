#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engines/vocabulary.h"
#include "graph/graph.h"

namespace cnnbench::engines {

// Where the variables of all the programs of one engine lie, by name, in host or device memory.
class VariableTable {
 public:
  // Room for those of the graph's variables that are new. Throws a GraphError if a known one has another
  // type.
  int64_t bytes_to_add(const Graph& graph) const;
  // Lays the new ones out in `zeros`, which has bytes_to_add(), and keeps that memory.
  void add(const Graph& graph, std::shared_ptr<std::byte> zeros);
  std::byte* address(const std::string& name) const { return entries_.at(name).address; }

  // Changes whenever any variable may have, so that copies of weights can tell when they are stale.
  uint64_t version() const { return version_; }
  void note_change() { ++version_; }

 private:
  struct Entry {
    TensorType type;
    std::byte* address = nullptr;
  };

  std::map<std::string, Entry> entries_;
  std::vector<std::shared_ptr<std::byte>> allocations_;
  uint64_t version_ = 0;
};

}  // namespace cnnbench::engines
