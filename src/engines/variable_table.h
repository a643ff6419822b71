#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "graph/graph.h"

namespace cnnbench {

// Where the variables of all the programs of one engine lie, by name. What derives from it owns their memory.
class VariableTable {
 public:
  // Room for those of the graph's variables that are new. Throws a GraphError if a known one has another
  // type.
  int64_t bytes_to_add(const Graph& graph) const;
  std::byte* address(const std::string& name) const { return entries_.at(name).address; }

  // Changes whenever any variable may have, so that copies of weights can tell when they are stale.
  uint64_t version() const { return version_; }
  void note_change() { ++version_; }

 protected:
  // Lays the new ones out in `memory`, which has bytes_to_add().
  void place(const Graph& graph, std::byte* memory);

 private:
  struct Entry {
    TensorType type;
    std::byte* address = nullptr;
  };

  std::map<std::string, Entry> entries_;
  uint64_t version_ = 0;
};

}  // namespace cnnbench
