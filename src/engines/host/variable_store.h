#pragma once

#include <deque>

#include "base/arena.h"
#include "engines/variable_table.h"

namespace cnnbench {

// The variables of one engine, in ordinary memory.
class VariableStore : public VariableTable {
 public:
  void add(const Graph& graph) { place(graph, arenas_.emplace_back(bytes_to_add(graph)).data()); }

 private:
  std::deque<Arena> arenas_;
};

}  // namespace cnnbench
