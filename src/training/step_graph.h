#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engines/engine.h"
#include "graph/data_format.h"
#include "graph/graph.h"
#include "graph/optimizer.h"
#include "training/task.h"

namespace cnnbench::training {

struct LossScaling {
  float scale = 1;         // fixed, or the first
  bool automatic = false;  // see LossScaler
  int64_t growth_steps = 1000;
};

struct StepConfig {
  int64_t batch_size = 0;
  int64_t classes = 0;  // only for a Classification or a Segmentation
  graph::DataFormat data_format = graph::DataFormat::kNchw;
  bool forward_only = false;        // no loss and no update; batch norm uses its moving statistics
  bool updates = true;              // if not, the gradients are outputs, and the weights never change
  bool loss_includes_decay = true;  // whether the reported loss has the L2 term; gradients always do
  float label_smoothing = 0;
  bool dropout = true;
  bool scores = true;                // whether a step reads back its output and its loss
  bool scores_all = false;           // of the output, and not only Task::sample()
  bool decays_only_weights = false;  // and not the biases and norms that the model would
  int64_t batches_per_step = 1;      // whose mean gradient makes one update
  // The update adds the weight decay this many times: once for each replica in a sum of gradients, and not
  // at all if the gradients already hold it.
  int64_t decay_count = 1;
  LossScaling loss_scaling;
  graph::Optimizer optimizer;  // its bf16_weights spares the norms
};

// One step of one replica, and the values through which it is fed and read.
struct StepGraph {
  struct Trainable {
    graph::Variable variable;
    graph::Value gradient;       // what the update reads
    graph::Optimizer optimizer;  // with the decay of one replica
  };
  struct Training {
    std::vector<graph::Value> targets;
    graph::Value rate;
    graph::Value loss_scale;
    graph::Value divisor;  // of the gradients, in the update: the loss scale times the batches of a step
    std::optional<graph::Value> keep_sums;  // with several batches to a step: 0 for the first, and then 1
    std::optional<graph::Value>
        overflow;       // with automatic scaling: NaN if any gradient is not finite, else 0
    graph::Value loss;  // as reported: unscaled, and from before the update
    engines::Objective objective;
    std::vector<Trainable> trainables;
  };

  StepConfig config;
  graph::Graph graph;
  std::vector<input::Feed> feeds;  // the inputs, then the targets
  std::vector<graph::Value> inputs;
  graph::Value output;
  graph::Value scored;  // the output, or a sample of it
  Scorer scorer;
  std::shared_ptr<const models::ImportFacts> imported;  // for an ONNX file
  std::optional<graph::Value> dropout_seed;
  std::optional<Training> training;  // empty when forward only
};

// Allocates no tensors, so any batch size may be tried. graph.flops() is the work of one batch.
StepGraph build_step_graph(const Task& task, const StepConfig& config);
// The same for that model's own task, with config.classes.
StepGraph build_step_graph(const models::Model& model, const StepConfig& config);

// Both add to the apply phase of any graph, with the optimizer's slots. add_update_rate() returns the
// learning rate that updates take; the names of its own variables begin with `prefix`.
graph::Value add_update_rate(graph::Graph& graph, graph::Value rate, const graph::Optimizer& optimizer,
                             const std::string& prefix = "");
void add_update(graph::Graph& graph, const StepGraph::Trainable& trainable, graph::Value rate,
                graph::Value divisor);

}  // namespace cnnbench::training
