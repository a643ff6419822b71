#include "measure/fixed_step.h"

#include <crc32c/crc32c.h>

#include <algorithm>

namespace cnnbench::measure {
namespace {

std::vector<graph::Value> inputs_and_variables(const graph::Graph& graph) {
  std::vector<graph::Value> values = graph.inputs();
  for (const graph::Variable& variable : graph.variables()) {
    values.push_back(variable.value);
  }
  return values;
}

}  // namespace

FixedStep::FixedStep(const graph::Graph& graph, engines::Program& program, bool whole)
    : graph_(graph), program_(program), whole_(whole) {
  for (const graph::Value value : inputs_and_variables(graph)) {
    std::vector<std::byte> bytes(graph.type(value).bytes());
    program.read(value, bytes);
    state_.push_back({.value = value, .fixed = bytes, .current = bytes});
  }
}

int64_t FixedStep::bytes_needed(const graph::Graph& graph) {
  int64_t total = 0;
  int64_t largest = 0;
  for (const graph::Value value : inputs_and_variables(graph)) {
    total += graph.type(value).bytes();
    largest = std::max(largest, graph.type(value).bytes());
  }
  return 2 * total + largest;
}

void FixedStep::add_to_checksum(graph::Value value, uint32_t& checksum) {
  buffer_.resize(graph_.type(value).bytes());
  program_.read(value, buffer_);
  checksum = crc32c::Extend(checksum, reinterpret_cast<const uint8_t*>(buffer_.data()), buffer_.size());
}

uint32_t FixedStep::run() {
  for (Kept& kept : state_) {
    program_.read(kept.value, kept.current);
    program_.write(kept.value, kept.fixed);
  }
  uint32_t checksum = 0;
  const bool trains = !graph_.is_frozen();
  if (trains) {
    program_.run_gradients({});
  } else {
    program_.run_step();
  }
  for (const graph::Value output : graph_.outputs()) {
    add_to_checksum(output, checksum);
  }
  if (whole_) {
    // The update would round a gradient's low bits away.
    for (const graph::Node& node : graph_.nodes()) {
      if (node.is<graph::Update>()) {
        add_to_checksum(node.inputs[1], checksum);
      }
    }
    if (trains) {
      program_.run_apply();
    }
    for (const graph::Variable& variable : graph_.variables()) {
      add_to_checksum(variable.value, checksum);
    }
  }
  for (const Kept& kept : state_) {
    program_.write(kept.value, kept.current);
  }
  return checksum;
}

}  // namespace cnnbench::measure
