#include "engines/cuda/checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "base/random.h"
#include "base/text.h"
#include "engines/harness.h"
#include "graph/node_facts.h"
#include "training/step_graph.h"

namespace cnnbench::engines::cuda {
namespace {

std::mutex device_mutex;

bool is_exact(const EngineConfig& config) {
  return config.precision == Precision::kFp32 && !config.gpu_options.tf32;
}

// Half the distance between neighbouring numbers, over their size.
double rounding_of(const EngineConfig& config) {
  return is_exact(config) ? 0x1p-24 : config.precision == Precision::kBf16 ? 0x1p-8 : 0x1p-11;
}

std::string label_of(const EngineConfig& config) {
  const char* type = config.precision == Precision::kBf16   ? "bf16"
                     : config.precision == Precision::kFp16 ? "fp16"
                     : is_exact(config)                     ? "fp32"
                                                            : "tf32";
  const std::vector<std::string> passes(config.disabled_passes.begin(), config.disabled_passes.end());
  return type + (passes.empty() ? "" : " without " + join(passes, ","));
}

// A gradient whose terms cancel, wholly so for a shift before a norm, keeps their rounding errors. So it is
// held against the size of the others.
double floor_for(const std::vector<Floats>& expected, size_t index) {
  const auto size_of = [](const Floats& tensor) { return mean_error(tensor, Floats(tensor.size()), 1); };
  const double share = index == 0 ? 0 : size_of(expected[index]) < 1e-3 ? 1 : 0.2;
  double floor = 0.3;
  for (const Floats& other : expected) {
    floor = std::max(floor, share * size_of(other));
  }
  return floor;
}

// A graph's inputs and outputs are in fp32. With a copy after and before each, its own ops meet 16 bits.
void insulate(Graph& graph) {
  const auto is_matrix = [&](Value value) {
    return graph.shape(value).rank() > 1 && graph.type(value).element == ElementType::kFloat32;
  };
  std::map<Value, Value> twins;
  std::vector<Node> nodes;
  for (const Value input : graph.inputs()) {
    if (is_matrix(input)) {
      twins[input] = nodes.emplace_back(graph.make_node(Copy{}, {input}, Phase::kForward)).outputs[0];
    }
  }
  for (Node node : std::exchange(graph.mutable_nodes(), {})) {
    for (Value& input : node.inputs) {
      input = twins.contains(input) ? twins[input] : input;
    }
    std::optional<Node> copy;
    if (!node.outputs.empty() && is_matrix(node.outputs[0]) &&
        std::ranges::count(graph.outputs(), node.outputs[0]) > 0) {
      copy = graph.make_node(Copy{}, {node.outputs[0]}, node.phase);
      std::swap(copy->inputs, copy->outputs);
      node.outputs[0] = twins[copy->outputs[0]] = copy->inputs[0];
    }
    nodes.push_back(node);
    if (copy) {
      nodes.push_back(*copy);
    }
  }
  graph.mutable_nodes() = nodes;
}

training::StepGraph model_step(const models::Model& model, int64_t batch_size) {
  return training::build_step_graph(
      model, {.batch_size = batch_size, .classes = model.classes > 0 ? model.classes : 11});
}

// Checks run side by side for the reference engine's sake, but take turns on the device: closing a library
// waits for all of it, which would break another thread's capture.
template <typename Work>
auto on_device(const Work& work) {
  const std::scoped_lock lock(device_mutex);
  return work();
}

std::vector<Floats> first_weights(const Graph& graph) {
  std::vector<Floats> weights;
  for (const Variable& variable : graph.variables()) {
    Floats& values = weights.emplace_back(graph.shape(variable.value).elements());
    Random(1)
        .fork(variable.name)
        .fill_truncated_normal(values, variable.initializer.mean, variable.initializer.deviation);
  }
  return weights;
}

// Moves each by up to that share of itself.
std::vector<Floats> shaken(std::vector<Floats> weights, double share) {
  Random random(2);
  for (Floats& values : weights) {
    for (float& value : values) {
      value += static_cast<float>(value * share * random.uniform(-1, 1));
    }
  }
  return weights;
}

// The logits, the loss, and all gradients in a row.
std::vector<Floats> model_outcome(const training::StepGraph& step, const std::vector<Floats>& weights,
                                  Program& program) {
  const Graph& graph = step.graph;
  for (size_t index = 0; index < weights.size(); ++index) {
    write_floats(program, graph.variables()[index].value, weights[index]);
  }
  Floats images(graph.shape(step.inputs[0]).elements());
  Random(3).fill_truncated_normal(images, 0, 1);
  write_floats(program, step.inputs[0], images);
  write_floats(program, step.training->loss_scale, {8});
  std::vector<int32_t> labels(graph.shape(step.training->targets[0]).elements(), 3);
  labels.back() = 10;
  program.write(step.training->targets[0], std::as_bytes(std::span(labels)));
  program.run_gradients({});

  std::vector<Floats> outcome = {
      read_floats(graph, program, step.output), read_floats(graph, program, step.training->loss), {}};
  for (const Value gradient : gradients_of_updates(graph)) {
    const int64_t elements = graph.shape(gradient).elements();
    outcome.back().resize(outcome.back().size() + elements);
    program.read(gradient, std::as_writable_bytes(std::span(outcome.back()).last(elements)));
  }
  return outcome;
}

}  // namespace

std::vector<EngineConfig> each_arithmetic() {
  std::vector<EngineConfig> configs(4, {.record = &kCudaEngine});
  configs[0].gpu_options.tf32 = false;
  configs[2].precision = Precision::kFp16;
  configs[3].precision = Precision::kBf16;
  return configs;
}

std::vector<EngineConfig> each_arithmetic_and_library() {
  std::vector<EngineConfig> configs = each_arithmetic();
  for (EngineConfig config : each_arithmetic()) {
    config.disabled_passes = {"gemm", "own0", "fold_stride"};
    configs.push_back(config);
  }
  return configs;
}

std::vector<EngineConfig> each_algorithm() {
  constexpr int kMostAlgorithms = 8;
  std::vector<EngineConfig> configs;
  for (int turn = 0; turn < 2 * kMostAlgorithms; ++turn) {
    EngineConfig& config = configs.emplace_back(each_arithmetic()[1 + turn / kMostAlgorithms]);
    for (int other = 0; other < kMostAlgorithms; ++other) {
      if (other != turn % kMostAlgorithms) {
        config.disabled_passes.insert({formatted("cudnn{}", other), formatted("gemm{}", other)});
      }
    }
  }
  return configs;
}

Faults check_case(const Case& source, const std::vector<EngineConfig>& configs, const NewEngine& new_engine) {
  ThreadPool pool(1);
  const Experiment plain(source);
  Experiment insulated = plain;
  insulate(insulated.graph);
  const std::vector<Floats> expected = plain.outcome(*make_engine({.record = &kReferenceEngine}, pool));
  std::vector<double> floors(expected.size());
  for (size_t index = 0; index < floors.size(); ++index) {
    floors[index] = floor_for(expected, index);
  }
  const bool can_tip = source.differentiable && !source.name.starts_with("steady_") &&
                       std::ranges::any_of(plain.graph.nodes(), &Node::is<Relu, MaxPool>);
  Faults faults;
  for (const EngineConfig& config : configs) {
    const bool short_type = config.precision != Precision::kFp32;
    if (short_type && source.name == "batch_norm_far_from_zero") {
      continue;  // 16 bits cannot hold its input
    }
    // Ops meet tensors of mixed types in the one, and of a single type in the other.
    for (const Experiment* experiment :
         short_type ? std::vector{&plain, &std::as_const(insulated)} : std::vector{&plain}) {
      const std::vector<Floats> got =
          on_device([&] { return experiment->outcome(*new_engine(config, pool)); });
      for (size_t index = 0; index < got.size(); ++index) {
        // Rounding tips a ReLU or two, which in so small a network moves a gradient by up to a half.
        const double limit = is_exact(config) ? 2e-4 : can_tip && index > 0 ? 0.7 : 12 * rounding_of(config);
        const double error = is_exact(config)
                                 ? worst_error(got[index], expected[index], std::max(0.3, floors[index] / 10))
                                 : mean_error(got[index], expected[index], floors[index]);
        if (!(error <= limit)) {
          faults.push_back(formatted("{} in {}: tensor {} is off by {:.2g}, where {:.2g} is allowed",
                                     source.name, label_of(config), index, error, limit));
        }
      }
    }
  }
  return faults;
}

std::vector<Case> convolutions_of(const models::Model& model) {
  const Graph graph = model_step(model, 1).graph;
  std::map<std::string, Case> distinct;
  for (const Node& node : graph.nodes()) {
    if (node.is<Conv, DepthwiseConv, GeneralConv>()) {
      const std::string name =
          formatted("{} {} {}", op_name(node.op), window_of(node.op), main_shapes(graph, node));
      distinct[name] = {
          .name = name, .build = [op = node.op, types = graph.types(node.inputs)](Graph& alone) {
            const Value images = alone.add_input(types[0]);
            return alone.add(op, {images, alone.add_variable({.name = "kernel"}, types[1].shape)});
          }};
    }
  }
  std::vector<Case> cases;
  cases.reserve(distinct.size());
  for (const auto& [name, each] : distinct) {
    cases.push_back(each);
  }
  return cases;
}

// A deep network magnifies rounding, the more so with batch norms over two examples. So in 16 bits the limits
// follow from what noise of that size in the weights does to this one. Where they pass 1, only a NaN fails.
Faults check_model(const models::Model& model, const std::vector<EngineConfig>& configs,
                   const NewEngine& new_engine) {
  constexpr std::array kNames = {"the logits", "the loss", "the gradients"};
  ThreadPool pool(2);  // or the largest models would outlast all the other checks
  const training::StepGraph step = model_step(model, 2);
  const std::vector<Floats> weights = first_weights(step.graph);
  const std::vector<Floats> expected =
      model_outcome(step, weights, *make_engine({.record = &kReferenceEngine}, pool)->compile(step.graph));
  const auto outcome_of = [&](const EngineConfig& config, const std::vector<Floats>& start) {
    return on_device(
        [&] { return model_outcome(step, start, *new_engine(config, pool)->compile(step.graph)); });
  };
  Faults faults;
  for (const EngineConfig& config : configs) {
    const std::vector<Floats> got = outcome_of(config, weights);
    std::array limits = {2e-3, 2e-3, 0.2};  // in fp32 too, some ReLUs tip
    if (!is_exact(config)) {
      const double rounding = rounding_of(config);
      const std::vector<Floats> noisy = outcome_of(each_arithmetic()[0], shaken(weights, rounding));
      limits[0] = limits[1] = 10 * std::max(rounding, mean_error(noisy[0], expected[0], 1e-30));
      limits[2] = 4 * std::max(std::sqrt(rounding), mean_error(noisy[2], expected[2], 1e-30));
    }
    for (size_t index = 0; index < kNames.size(); ++index) {
      if (const double error = mean_error(got[index], expected[index], 1e-30); !(error <= limits.at(index))) {
        faults.push_back(formatted("{} in {}: {} off by {:.2g}, where {:.2g} is allowed", model.name,
                                   label_of(config), kNames.at(index), error, limits.at(index)));
      }
    }
  }
  return faults;
}

}  // namespace cnnbench::engines::cuda
