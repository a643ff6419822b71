#include "training/histograms.h"

#include <cmath>
#include <string>

#include "training/checkpoint.h"
#include "training/weights.h"

namespace cnnbench {

void add_histograms(Summary& summary, Trainer& trainer, const HistogramOptions& options) {
  const Graph& graph = trainer.step_graph().graph;
  const GradientUnits units = trainer.shown_units();
  Histogram of_logarithms;
  for (const StepGraph::Trainable& trainable : trainer.step_graph().training->trainables) {
    const float decay = trainable.optimizer.weight_decay * static_cast<float>(units.decay_count);
    const HostTensor weight_tensor = read_tensor(graph, trainer.program(), trainable.variable.value);
    const HostTensor gradient_tensor = read_tensor(graph, trainer.program(), trainable.gradient);
    const std::span<const float> weights = weight_tensor.values<float>();
    const std::span<const float> gradients = gradient_tensor.values<float>();
    Histogram of_weights;
    Histogram of_gradients;
    for (size_t index = 0; index < weights.size(); ++index) {
      const float gradient = gradients[index] / units.divisor + decay * weights[index];
      if (gradient != 0) {
        of_logarithms.add(std::log(std::abs(gradient)));
      }
      if (options.each_variable) {
        of_weights.add(weights[index]);
        of_gradients.add(gradient);
      }
    }
    const std::string name = checkpoint_name(trainable.variable.name, options.variable_update);
    summary.add_histogram(name, of_weights);
    summary.add_histogram(name + "/gradients", of_gradients);
  }
  summary.add_histogram("log_gradients_summary/log_gradients", of_logarithms);
}

}  // namespace cnnbench
