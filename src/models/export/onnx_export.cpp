#include "models/export/onnx_export.h"

#include <algorithm>
#include <limits>
#include <map>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/mapped.h"
#include "base/text.h"
#include "graph/builder.h"
#include "models/export/onnx_writer.h"
#include "models/export/tensors.h"
#include "models/export/translation.h"

namespace cnnbench::models {
namespace {

// Its one output is the logits.
Graph network_to_export(const Model& model, int64_t classes, int64_t batch, Builder::Mode mode) {
  Graph graph;
  const Value images = graph.add_input({model.input_shape(batch)});
  Builder builder(graph, mode);
  const Value features = model.features(builder, images);
  const Value logits =
      model.features_are_logits ? features : builder.dense_linear(features, {.features = classes});
  graph.add_output(logits);
  return graph;
}

// A graph has fixed shapes. But if its batch is a prime that divides none of its other sizes, then the sizes
// that grow with the batch are plain to see. `graph` has a batch of 2.
int64_t telling_batch(const Graph& graph) {
  const auto divides_a_size = [&](int64_t number) {
    for (Value value{0}; value.id < graph.value_count(); ++value.id) {
      if (std::ranges::any_of(graph.shape(value).sizes(), [&](int64_t size) { return size % number == 0; })) {
        return true;
      }
    }
    return false;
  };
  const auto is_prime = [](int64_t number) {
    int64_t factor = 2;
    while (number % factor != 0) {
      ++factor;
    }
    return factor == number;
  };
  int64_t batch = 5;
  while (!is_prime(batch) || divides_a_size(batch)) {
    ++batch;
  }
  return batch;
}

std::map<std::string, float> norm_momenta(const Graph& training) {
  std::map<std::string, float> momenta;
  for (const Node& node : training.nodes()) {
    if (const auto* update = std::get_if<UpdateMovingStatistics>(&node.op)) {
      momenta[std::ranges::find(training.variables(), node.inputs[0], &Variable::value)->name] =
          update->decay;
    }
  }
  return momenta;
}

Shape with_examples(int64_t batch, std::vector<int64_t> sizes) {
  sizes.insert(sizes.begin(), batch);
  return Shape(std::move(sizes));
}

// Appends the nodes that give the logits the shape and order that the file is to have.
Value arrange_output(Graph& graph, const Model& model) {
  const Value logits = graph.outputs().front();
  if (!model.imported) {
    return model.labels_pixels ? graph.add(Transpose{exporting::kChannelsFirst}, {logits}) : logits;
  }
  const FileLayout& layout = model.imported->output;
  const int64_t batch = graph.shape(logits)[0];
  Value y = logits;
  if (layout.axes.size() > 1) {
    y = graph.add(Reshape{with_examples(batch, mapped(layout.axes, &FileLayout::Axis::size))}, {y});
    std::vector<int> axes = exporting::natural_order(graph.shape(y).rank());
    std::stable_sort(axes.begin() + 1, axes.end(),
                     [&](int a, int b) { return layout.axes[a - 1].step > layout.axes[b - 1].step; });
    y = graph.add(Transpose{axes}, {y});
  }
  return graph.add(Reshape{with_examples(batch, layout.shape.sizes())}, {y});
}

}  // namespace

struct OnnxExport::Parts {
  Graph graph;
  exporting::OnnxWriter writer;
  std::map<std::string, exporting::Order> initializer_orders;
};

OnnxExport::OnnxExport(const Model& model, int64_t classes, DataFormat data_format) {
  const Builder::Mode inference{.training = false, .data_format = data_format};
  const int64_t batch = telling_batch(network_to_export(model, classes, 2, inference));
  Parts parts{.graph = network_to_export(model, classes, batch, inference)};
  const Value output = arrange_output(parts.graph, model);
  try {
    exporting::Tensors tensors(parts.graph, batch, parts.writer);
    exporting::translate(parts.graph,
                         norm_momenta(network_to_export(model, classes, 2, {.data_format = data_format})),
                         tensors);
    const Shape shape = parts.graph.shape(output);
    parts.writer.set_output(tensors.in(output, exporting::natural_order(shape.rank())),
                            model.ends_in_softmax ? "probabilities" : "logits",
                            Shape(std::vector(shape.sizes().begin() + 1, shape.sizes().end())));
    parts.initializer_orders = tensors.initializer_orders();
    if (const int64_t bytes = parts.writer.bytes(); bytes > std::numeric_limits<int32_t>::max()) {
      throw RunError(
          formatted("it would take {}, and one ONNX file holds at most 2 GiB", format_bytes(bytes)));
    }
  } catch (const RunError& error) {
    throw RunError(formatted("the model '{}' cannot be saved as ONNX: {}. Use --save_weights instead.",
                             model.name, error.what()));
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

void OnnxExport::encode(const Weights& weights, const std::function<void(std::string_view)>& write) const {
  const Graph& graph = parts_->graph;
  const auto values_of = [&](const exporting::OnnxWriter::Initializer& initializer) {
    const Variable& variable = *std::ranges::find(graph.variables(), initializer.name, &Variable::name);
    std::vector<float> values = weights(variable.name);
    if (std::ssize(values) != initializer.shape.elements()) {
      throw RunError(formatted("the weights '{}' have {} values, but the model needs {}.", variable.name,
                               values.size(), initializer.shape.elements()));
    }
    if (variable.file_layout) {
      variable.file_layout->from_file(std::vector(values), values);
    }
    return exporting::reordered(values, graph.shape(variable.value),
                                parts_->initializer_orders.at(variable.name));
  };
  parts_->writer.encode(values_of, write);
}

void OnnxExport::save(const Weights& weights, const std::filesystem::path& file) const {
  AtomicFile output(file);
  encode(weights, [&](std::string_view piece) { output.write(std::as_bytes(std::span(piece))); });
  output.commit();
}

}  // namespace cnnbench::models
