#include "training/step_graph.h"

#include <vector>

#include "graph/autodiff.h"
#include "graph/builder.h"

namespace cnnbench {
namespace {

void add_update(Graph& graph, const StepGraph::Training& training, Optimizer optimizer,
                const Variable& variable, Value gradient) {
  if (!variable.decays) {
    optimizer.weight_decay = 0;
  }
  std::vector<Value> inputs = {variable.value, gradient, training.rate, training.loss_scale};
  for (const std::string& slot : slot_names(optimizer.kind)) {
    inputs.push_back(graph.add_variable({.name = variable.name + "/" + slot, .role = Variable::Role::kSlot},
                                        graph.shape(variable.value)));
  }
  graph.add_node(Update{optimizer}, inputs);
}

StepGraph::Training add_training(Graph& graph, Value logits, const StepConfig& config) {
  StepGraph::Training training{.labels = graph.add_input({Shape{config.batch_size}, ElementType::kInt32}),
                               .rate = graph.add_input({}),
                               .loss_scale = graph.add_input({})};
  std::vector<Variable> trainable;
  std::vector<Value> weights;
  std::vector<Value> decaying;
  for (const Variable& variable : graph.variables()) {
    if (variable.role == Variable::Role::kTrainable) {
      trainable.push_back(variable);
      weights.push_back(variable.value);
      if (variable.decays) {
        decaying.push_back(variable.value);
      }
    }
  }

  const Value base_loss = graph.add(SoftmaxCrossEntropy{}, {logits, training.labels});
  training.loss = base_loss;
  if (config.loss_includes_decay && config.optimizer.weight_decay != 0) {
    training.loss =
        graph.add(Add{}, {base_loss, graph.add(L2Penalty{config.optimizer.weight_decay}, decaying)});
  }
  graph.add_output(training.loss);

  const std::vector<Value> gradients = differentiate(graph, base_loss, training.loss_scale, weights);
  graph.begin_phase(Phase::kApply);
  for (size_t index = 0; index < trainable.size(); ++index) {
    add_update(graph, training, config.optimizer, trainable[index], gradients[index]);
  }
  return training;
}

}  // namespace

StepGraph build_step_graph(const Model& model, const StepConfig& config) {
  StepGraph step;
  step.images = step.graph.add_input({Shape{config.batch_size, model.image_side, model.image_side, 3}});
  Builder builder(step.graph, {.training = !config.forward_only, .data_format = config.data_format});
  step.logits = builder.dense_linear(model.features(builder, step.images), config.classes);
  step.graph.add_output(step.logits);
  if (!config.forward_only) {
    step.training = add_training(step.graph, step.logits, config);
  }
  return step;
}

}  // namespace cnnbench
