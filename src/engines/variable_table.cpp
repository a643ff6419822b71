#include "engines/variable_table.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/text.h"
#include "graph/memory_planner.h"
#include "graph/ops/rules.h"

namespace cnnbench::engines {

int64_t VariableTable::bytes_to_add(const Graph& graph) const {
  int64_t bytes = 0;
  for (const Variable& variable : graph.variables()) {
    const TensorType& type = graph.type(variable.value);
    const auto known = entries_.find(variable.name);
    if (known == entries_.end()) {
      bytes += round_up(type.bytes(), kTensorAlignment);
    } else if (known->second.type != type) {
      throw GraphError(formatted("variable '{}' is {} in one program and {} in another", variable.name,
                                 known->second.type.to_string(), type.to_string()));
    }
  }
  return bytes;
}

void VariableTable::add(const Graph& graph, std::shared_ptr<std::byte> zeros) {
  std::byte* memory = allocations_.emplace_back(std::move(zeros)).get();
  for (const Variable& variable : graph.variables()) {
    const TensorType& type = graph.type(variable.value);
    if (entries_.try_emplace(variable.name, Entry{.type = type, .address = memory}).second) {
      memory += round_up(type.bytes(), kTensorAlignment);
    }
  }
}

}  // namespace cnnbench::engines
