#include "training/histograms.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <variant>

#include "training/checkpoint.h"

namespace cnnbench {

void add_histograms(Summary& summary, Trainer& trainer, const HistogramOptions& options) {
  const Graph& graph = trainer.step_graph().graph;
  const auto read = [&](Value value) {
    HostTensor tensor(graph.type(value));
    trainer.program().read(value, tensor.bytes());
    return tensor;
  };
  const float divisor = trainer.gradient_divisor();
  Histogram of_logarithms;
  for (const Node& node : graph.nodes()) {
    const auto* update = std::get_if<Update>(&node.op);
    if (update == nullptr) {
      continue;
    }
    const HostTensor weight_tensor = read(node.inputs[0]);
    const HostTensor gradient_tensor = read(node.inputs[1]);
    const std::span<const float> weights = weight_tensor.values<float>();
    const std::span<const float> gradients = gradient_tensor.values<float>();
    Histogram of_weights;
    Histogram of_gradients;
    for (size_t index = 0; index < weights.size(); ++index) {
      const float gradient = gradients[index] / divisor + update->optimizer.weight_decay * weights[index];
      if (gradient != 0) {
        of_logarithms.add(std::log(std::abs(gradient)));
      }
      if (options.each_variable) {
        of_weights.add(weights[index]);
        of_gradients.add(gradient);
      }
    }
    const Variable& variable = *std::ranges::find(graph.variables(), node.inputs[0], &Variable::value);
    const std::string name = checkpoint_name(variable.name, options.variable_update);
    summary.add_histogram(name, of_weights);
    summary.add_histogram(name + "/gradients", of_gradients);
  }
  summary.add_histogram("log_gradients_summary/log_gradients", of_logarithms);
}

}  // namespace cnnbench
