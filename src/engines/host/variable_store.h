#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "base/arena.h"
#include "graph/graph.h"

namespace cnnbench {

// The variables of one engine, by name.
class VariableStore {
 public:
  // What add() would allocate: room for those of the graph's variables that are new.
  int64_t bytes_to_add(const Graph& graph) const;
  void add(const Graph& graph);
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
  std::deque<Arena> arenas_;
  uint64_t version_ = 0;
};

}  // namespace cnnbench
