#include "models/networks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

#include "base/random.h"
#include "base/thread_pool.h"
#include "models/model.h"

namespace cnnbench::models {
namespace {

// Repeats one stretch of noise, since drawing every weight of every model would take most of the tests' time.
// Its length is prime, so no two rows of a matrix are alike.
void write_noise(const Graph& graph, engines::Program& program, Value value, Initializer initializer,
                 std::vector<float>& values) {
  values.resize(graph.shape(value).elements());
  const size_t period = std::min<size_t>(values.size(), 10'007);
  Random(value.id).fill_truncated_normal({values.data(), period}, initializer.mean, initializer.deviation);
  for (size_t start = period; start < values.size(); start += period) {
    std::copy_n(values.data(), std::min(period, values.size() - start), values.data() + start);
  }
  program.write(value, std::as_bytes(std::span(values)));
}

std::vector<float> read(const Graph& graph, engines::Program& program, Value value) {
  std::vector<float> values(graph.shape(value).elements());
  program.read(value, std::as_writable_bytes(std::span(values)));
  return values;
}

void write_training_inputs(const training::StepGraph& step, engines::Program& program, float rate) {
  const training::StepGraph::Training& training = step.training.value();
  std::vector<int32_t> labels(step.graph.shape(training.targets[0]).elements(), 0);
  labels.front() = 1;
  program.write(training.targets[0], std::as_bytes(std::span(labels)));
  const float one = 1;
  program.write(training.rate, std::as_bytes(std::span(&rate, 1)));
  program.write(training.loss_scale, std::as_bytes(std::span(&one, 1)));
  program.write(training.divisor, std::as_bytes(std::span(&one, 1)));
}

}  // namespace

std::string full_name(const Model& model) {
  return model.dataset == "imagenet" ? model.name : model.dataset + "/" + model.name;
}

const Model& model_named(std::string_view name) {
  const auto found = std::ranges::find(all_models(), name, full_name);
  if (found == all_models().end()) {
    throw std::invalid_argument("no model is named " + std::string(name));
  }
  return *found;
}

training::StepGraph step_of(const Model& model, training::StepConfig config) {
  const int64_t dataset_classes = model.dataset == "cifar10" ? 11 : 1001;
  config.classes = model.classes > 0 ? model.classes : dataset_classes;
  return training::build_step_graph(model, config);
}

Trained train(const Model& model, const training::StepConfig& config, const engines::EngineRecord* engine,
              int steps, float rate) {
  ThreadPool pool(2);
  const training::StepGraph step = step_of(model, config);
  const Graph& graph = step.graph;
  const auto runner = engines::make_engine({.record = engine}, pool);
  const auto program = runner->compile(graph);
  std::vector<float> buffer;
  write_noise(graph, *program, step.inputs[0], {.deviation = 1}, buffer);
  for (const Variable& variable : graph.variables()) {
    write_noise(graph, *program, variable.value, variable.initializer, buffer);
  }
  const Value first = graph.variables().front().value;
  const std::vector<float> before = read(graph, *program, first);

  Trained trained;
  for (int index = 0; index < steps; ++index) {
    if (step.training) {
      write_training_inputs(step, *program, rate);
    }
    program->run_gradients({});
    trained.logits = index == 0 ? read(graph, *program, step.output) : trained.logits;
    if (step.training) {
      trained.losses.push_back(read(graph, *program, step.training->loss).front());
      program->run_apply();
    }
  }
  trained.first_change = read(graph, *program, first);
  std::ranges::transform(trained.first_change, before, trained.first_change.begin(), std::minus<>());
  return trained;
}

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double norm = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    error += std::pow(actual.at(index) - expected[index], 2);
    norm += std::pow(expected[index], 2);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace cnnbench::models
