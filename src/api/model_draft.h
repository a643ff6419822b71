#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace cnnbench::api {

// A model file that a program writes layer by layer. All that it throws are UsageErrors that name the model.
class ModelDraft {
 public:
  using TensorId = int64_t;  // no two drafts share one

  // `settings` are lines of a model file.
  ModelDraft(std::string name, std::string settings);
  ModelDraft(const ModelDraft&) = delete;
  ModelDraft& operator=(const ModelDraft&) = delete;

  TensorId images() const { return places_.begin()->first; }
  Shape shape(TensorId tensor) const;  // for a batch of one

  // `line` is a layer's, or the word add or concat.
  TensorId add_layer(const std::string& line, std::span<const TensorId> inputs);

  // Of a finished network.
  std::string text() const;

 private:
  struct Layer {
    std::string line;
    std::vector<size_t> inputs;  // places in layers_
    graph::Value output;
  };

  TensorId append(Layer layer);
  graph::Value merge(const Layer& layer);
  void require_finished() const;
  [[noreturn]] void refuse(const std::string& reason) const;

  std::string name_;
  std::string settings_;
  graph::Graph graph_;  // only to check the layers, and learn their shapes
  graph::Builder builder_{graph_, {}};
  std::vector<Layer> layers_;  // the images come first
  std::map<TensorId, size_t> places_;
};

// A message that starts with a line of `file`, which the user has never seen, starts with the model instead.
std::string blame_model(const std::string& message, std::string_view file, const std::string& model);

}  // namespace cnnbench::api
