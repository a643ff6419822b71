#include "training/step_graph.h"

#include <vector>

#include "base/text.h"
#include "graph/autodiff.h"
#include "graph/builder.h"

namespace cnnbench::training {
namespace {

graph::Value add_slot(graph::Graph& graph, std::string name, float initial_value, Shape shape,
                      std::optional<graph::FileLayout> file_layout = {}) {
  return graph.add_variable({.name = std::move(name),
                             .role = graph::Variable::Role::kSlot,
                             .initializer = {.mean = initial_value},
                             .file_layout = std::move(file_layout)},
                            std::move(shape));
}

graph::Optimizer optimizer_of(const graph::Variable& variable, graph::Optimizer optimizer) {
  if (!variable.decays) {
    optimizer.weight_decay = 0;
    optimizer.decoupled_decay = 0;
  }
  if (variable.part == graph::Variable::Part::kNorm) {
    optimizer.bf16_weights = false;
  }
  return optimizer;
}

graph::Value add_sum(graph::Graph& graph, const graph::Variable& variable, graph::Value gradient,
                     graph::Value keep) {
  const graph::Value sum = graph.add_variable(
      {.name = variable.name + "/gradient_sum", .role = graph::Variable::Role::kSum}, graph.shape(gradient));
  graph.add_node(graph::Accumulate{}, {sum, gradient, keep});
  return sum;
}

std::vector<graph::Value> add_inputs(graph::Graph& graph, const std::vector<input::Feed>& feeds) {
  std::vector<graph::Value> values;
  values.reserve(feeds.size());
  for (const input::Feed& feed : feeds) {
    values.push_back(graph.add_input(feed.type));
  }
  return values;
}

StepGraph::Training add_training(graph::Graph& graph, const Task& task, graph::Value output,
                                 const StepConfig& config) {
  StepGraph::Training training{.targets = add_inputs(graph, task.targets(config.batch_size)),
                               .rate = graph.add_input({}),
                               .loss_scale = graph.add_input({}),
                               .divisor = graph.add_input({})};
  std::vector<graph::Variable> trainable;
  std::vector<graph::Value> weights;
  std::vector<graph::Value> decaying;
  for (graph::Variable variable : graph.variables()) {
    if (variable.role == graph::Variable::Role::kTrainable) {
      variable.decays &= !config.decays_only_weights || variable.part == graph::Variable::Part::kWeights;
      trainable.push_back(variable);
      weights.push_back(variable.value);
      if (variable.decays) {
        decaying.push_back(variable.value);
      }
    }
  }

  const graph::Value base_loss = task.loss(graph, output, training.targets, config.label_smoothing);
  training.objective = {.loss = base_loss, .optimizer = config.optimizer};
  training.loss = base_loss;
  if (config.loss_includes_decay && config.optimizer.weight_decay != 0) {
    training.loss = graph.add(
        graph::Add{}, {base_loss, graph.add(graph::L2Penalty{config.optimizer.weight_decay}, decaying)});
  }
  graph.add_output(training.loss);

  std::vector<graph::Value> gradients = graph::differentiate(graph, base_loss, training.loss_scale, weights);
  if (!config.updates) {
    for (const graph::Value gradient : gradients) {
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
    training.overflow = graph.add(graph::CheckFinite{}, gradients);
    graph.add_output(*training.overflow);
  }

  graph.begin_phase(graph::Phase::kApply);
  const graph::Value rate = add_update_rate(graph, training.rate, config.optimizer);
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

graph::Value add_update_rate(graph::Graph& graph, graph::Value rate, const graph::Optimizer& optimizer,
                             const std::string& prefix) {
  if (!graph::is_adam(optimizer.kind)) {
    return rate;
  }
  return graph.add(graph::AdamRate{.beta1 = optimizer.momentum,
                                   .beta2 = optimizer.square_decay,
                                   .for_adamw = optimizer.kind == graph::OptimizerKind::kAdamW},
                   {rate, add_slot(graph, prefix + graph::kAdamBeta1Power, optimizer.momentum, {}),
                    add_slot(graph, prefix + graph::kAdamBeta2Power, optimizer.square_decay, {})});
}

void add_update(graph::Graph& graph, const StepGraph::Trainable& trainable, graph::Value rate,
                graph::Value divisor) {
  const graph::Variable& variable = trainable.variable;
  std::vector<graph::Value> inputs = {variable.value, trainable.gradient, rate, divisor};
  for (const graph::Slot& slot : graph::slots_of(trainable.optimizer.kind)) {
    inputs.push_back(add_slot(graph, formatted("{}/{}", variable.name, slot.name), slot.initial_value,
                              graph.shape(variable.value), variable.file_layout));
  }
  graph.add_node(graph::Update{trainable.optimizer}, std::move(inputs));
}

StepGraph build_step_graph(const Task& task, const StepConfig& config) {
  StepGraph step{.config = config,
                 .feeds = task.feeds(config.batch_size),
                 .scorer = task.scorer(),
                 .imported = task.imported()};
  step.inputs = add_inputs(step.graph, task.inputs(config.batch_size));
  graph::Builder builder(
      step.graph,
      {.training = !config.forward_only, .dropout = config.dropout, .data_format = config.data_format});
  step.output = task.network(builder, step.inputs);
  step.dropout_seed = builder.dropout_seed();
  step.graph.add_output(step.output);
  step.scored = config.scores && !config.scores_all ? task.sample(step.graph, step.output) : step.output;
  if (step.scored != step.output) {
    step.graph.add_output(step.scored);
  }
  if (!config.forward_only) {
    step.training = add_training(step.graph, task, step.output, config);
  }
  return step;
}

StepGraph build_step_graph(const models::Model& model, const StepConfig& config) {
  return build_step_graph(*make_task(model, config.classes), config);
}

}  // namespace cnnbench::training
