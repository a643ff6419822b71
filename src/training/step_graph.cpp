#include "training/step_graph.h"

#include <vector>

#include "base/text.h"
#include "graph/autodiff.h"
#include "graph/builder.h"

namespace cnnbench {
namespace {

Value add_slot(Graph& graph, std::string name, float initial_value, Shape shape) {
  return graph.add_variable(
      {.name = std::move(name), .role = Variable::Role::kSlot, .initializer = {.mean = initial_value}},
      std::move(shape));
}

Optimizer optimizer_of(const Variable& variable, Optimizer optimizer) {
  if (!variable.decays) {
    optimizer.weight_decay = 0;
  }
  if (variable.part == Variable::Part::kNorm) {
    optimizer.bf16_weights = false;
  }
  return optimizer;
}

Value add_sum(Graph& graph, const Variable& variable, Value gradient, Value keep) {
  const Value sum = graph.add_variable(
      {.name = variable.name + "/gradient_sum", .role = Variable::Role::kSum}, graph.shape(gradient));
  graph.add_node(Accumulate{}, {sum, gradient, keep});
  return sum;
}

std::vector<Value> add_inputs(Graph& graph, const std::vector<Feed>& feeds) {
  std::vector<Value> values;
  values.reserve(feeds.size());
  for (const Feed& feed : feeds) {
    values.push_back(graph.add_input(feed.type));
  }
  return values;
}

StepGraph::Training add_training(Graph& graph, const Task& task, Value output, const StepConfig& config) {
  StepGraph::Training training{.targets = add_inputs(graph, task.targets(config.batch_size)),
                               .rate = graph.add_input({}),
                               .loss_scale = graph.add_input({}),
                               .divisor = graph.add_input({})};
  std::vector<Variable> trainable;
  std::vector<Value> weights;
  std::vector<Value> decaying;
  for (Variable variable : graph.variables()) {
    if (variable.role == Variable::Role::kTrainable) {
      variable.decays &= !config.decays_only_weights || variable.part == Variable::Part::kWeights;
      trainable.push_back(variable);
      weights.push_back(variable.value);
      if (variable.decays) {
        decaying.push_back(variable.value);
      }
    }
  }

  const Value base_loss = task.loss(graph, output, training.targets);
  training.objective = {.loss = base_loss, .optimizer = config.optimizer};
  training.loss = base_loss;
  if (config.loss_includes_decay && config.optimizer.weight_decay != 0) {
    training.loss =
        graph.add(Add{}, {base_loss, graph.add(L2Penalty{config.optimizer.weight_decay}, decaying)});
  }
  graph.add_output(training.loss);

  std::vector<Value> gradients = differentiate(graph, base_loss, training.loss_scale, weights);
  if (!config.updates) {
    for (const Value gradient : gradients) {
      graph.add_output(gradient);  // an engine would drop what nothing reads
    }
    return training;
  }
  if (config.batches_per_step > 1) {
    training.keep_sums = graph.add_input({});
    for (size_t index = 0; index < trainable.size(); ++index) {
      gradients[index] = add_sum(graph, trainable[index], gradients[index], *training.keep_sums);
    }
  }
  if (config.loss_scaling.automatic) {
    training.overflow = graph.add(CheckFinite{}, gradients);
    graph.add_output(*training.overflow);
  }

  graph.begin_phase(Phase::kApply);
  const Value rate = add_update_rate(graph, training.rate, config.optimizer);
  for (size_t index = 0; index < trainable.size(); ++index) {
    StepGraph::Trainable updated{.variable = trainable[index],
                                 .gradient = gradients[index],
                                 .optimizer = optimizer_of(trainable[index], config.optimizer)};
    training.trainables.push_back(updated);
    updated.optimizer.weight_decay *= static_cast<float>(config.decay_count);
    add_update(graph, updated, rate, training.divisor);
  }
  return training;
}

}  // namespace

Value add_update_rate(Graph& graph, Value rate, const Optimizer& optimizer, const std::string& prefix) {
  if (optimizer.kind != OptimizerKind::kAdam) {
    return rate;
  }
  return graph.add(AdamRate{.beta1 = optimizer.momentum, .beta2 = optimizer.square_decay},
                   {rate, add_slot(graph, prefix + kAdamBeta1Power, optimizer.momentum, {}),
                    add_slot(graph, prefix + kAdamBeta2Power, optimizer.square_decay, {})});
}

void add_update(Graph& graph, const StepGraph::Trainable& trainable, Value rate, Value divisor) {
  const Variable& variable = trainable.variable;
  std::vector<Value> inputs = {variable.value, trainable.gradient, rate, divisor};
  for (const Slot& slot : slots_of(trainable.optimizer.kind)) {
    inputs.push_back(add_slot(graph, formatted("{}/{}", variable.name, slot.name), slot.initial_value,
                              graph.shape(variable.value)));
  }
  graph.add_node(Update{trainable.optimizer}, std::move(inputs));
}

StepGraph build_step_graph(const Task& task, const StepConfig& config) {
  StepGraph step{.config = config, .feeds = task.feeds(config.batch_size), .scorer = task.scorer()};
  step.inputs = add_inputs(step.graph, task.inputs(config.batch_size));
  Builder builder(
      step.graph,
      {.training = !config.forward_only, .dropout = config.dropout, .data_format = config.data_format});
  step.output = task.network(builder, step.inputs);
  step.dropout_seed = builder.dropout_seed();
  step.graph.add_output(step.output);
  if (!config.forward_only) {
    step.training = add_training(step.graph, task, step.output, config);
  }
  return step;
}

StepGraph build_step_graph(const Model& model, const StepConfig& config) {
  return build_step_graph(Classification(model, config.classes), config);
}

}  // namespace cnnbench
