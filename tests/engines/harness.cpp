#include "engines/harness.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/random.h"
#include "graph/autodiff.h"

namespace cnnbench::engines {
namespace {

HostTensor draw(const TensorType& type, Random random, float mean, float deviation,
                int32_t least_integer = 0) {
  HostTensor tensor(type);
  if (type.element == ElementType::kInt32) {  // labels
    std::ranges::generate(tensor.values<int32_t>(),
                          [&] { return least_integer + random.below(7 - least_integer); });
  } else {
    random.fill_truncated_normal(tensor.values<float>(), mean, deviation);
  }
  return tensor;
}

}  // namespace

Experiment::Experiment(const Case& source) : result(source.build(graph)) {
  graph.add_output(result);
  if (source.differentiable) {
    for (const Value input : graph.inputs()) {
      if (graph.type(input).element == ElementType::kFloat32) {
        sources.push_back(input);
      }
    }
    for (const Variable& variable : graph.variables()) {
      if (variable.role == Variable::Role::kTrainable) {
        sources.push_back(variable.value);
      }
    }
    seed = graph.add_input(graph.type(result));
    gradients = differentiate(graph, result, *seed, sources);
    for (const Value gradient : gradients) {
      graph.add_output(gradient);
    }
  }

  const Random random = Random(0).fork(source.name);
  for (const Value input : graph.inputs()) {
    HostTensor tensor = draw(graph.type(input), random.fork(input.id), 0, 1, source.least_integer);
    if (source.coarse) {
      for (float& value : tensor.values<float>()) {
        value = (std::floor(value * 32) + 0.5F) / 16;
      }
    }
    start.emplace(input, std::move(tensor));
  }
  for (const Variable& variable : graph.variables()) {
    const auto [mean, deviation] = variable.initializer;
    start.emplace(variable.value, draw(graph.type(variable.value), random.fork(variable.name), mean,
                                       deviation != 0 ? deviation : 0.2F));
  }
}

void Experiment::feed(Program& program) const {
  for (const auto& [value, tensor] : start) {
    program.write(value, tensor.bytes());
  }
}

std::vector<Floats> Experiment::outcome(Engine& engine) const {
  const std::unique_ptr<Program> program = engine.compile(graph);
  feed(*program);
  for (int step = 0; step < 2; ++step) {
    program->run_gradients({});
    program->run_apply();
  }
  std::vector<Floats> tensors;
  for (const Value output : graph.outputs()) {
    tensors.push_back(read_floats(graph, *program, output));
  }
  for (const Variable& variable : graph.variables()) {
    tensors.push_back(read_floats(graph, *program, variable.value));
  }
  return tensors;
}

Floats read_floats(const Graph& graph, Program& program, Value value) {
  Floats floats(graph.shape(value).elements());
  program.read(value, std::as_writable_bytes(std::span(floats)));
  return floats;
}

void write_floats(Program& program, Value value, const Floats& floats) {
  program.write(value, std::as_bytes(std::span(floats)));
}

double worst_error(const Floats& got, const Floats& expected, double floor) {
  double squares = 0;
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(double{got.at(i)} - expected[i]);
    if (std::isnan(error)) {
      return error;
    }
    worst = std::max(worst, error);
    squares += double{expected[i]} * expected[i];
  }
  return worst / std::max(floor, std::sqrt(squares / static_cast<double>(expected.size())));
}

double mean_error(const Floats& got, const Floats& expected, double floor) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(got.at(i) - expected[i], 2);
    squares += std::pow(expected[i], 2);
  }
  return std::sqrt(errors / std::max(floor * floor * static_cast<double>(expected.size()), squares));
}

void for_each_instruction_set(const std::function<void()>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace cnnbench::engines
