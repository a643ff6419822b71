#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engines/cases.h"
#include "engines/engine.h"

namespace cnnbench::engines {

using Floats = std::vector<float>;

// A case's graph, with its backward pass if it has one, and the values that it starts from.
struct Experiment {
  explicit Experiment(const Case& source);

  void feed(Program& program) const;
  // Runs two steps, so that whatever a step spoils shows. Returns every output, then every variable.
  std::vector<Floats> outcome(Engine& engine) const;

  Graph graph;
  Value result;
  std::optional<Value> seed;     // the gradient of `result`
  std::vector<Value> sources;    // what `result` is differentiated by
  std::vector<Value> gradients;  // one for each source
  std::map<Value, HostTensor> start;
};

Floats read_floats(const Graph& graph, Program& program, Value value);
void write_floats(Program& program, Value value, const Floats& floats);

// The largest difference, over the root mean square of `expected` or `floor`, whichever is larger.
double worst_error(const Floats& got, const Floats& expected, double floor);
// The same for the root mean square of the differences.
double mean_error(const Floats& got, const Floats& expected, double floor);

void for_each_instruction_set(const std::function<void()>& body);

}  // namespace cnnbench::engines
