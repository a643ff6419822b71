#include "api/model_draft.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "models/file/model_file.h"
#include "models/file/network.h"

namespace cnnbench::api {
namespace {

bool is_merge(const std::string& line) { return line == "add" || line == "concat"; }

int64_t side_in(const std::string& settings, const std::string& model) {
  try {
    return models::parse_model_file("settings", split(settings + "\nspatial_mean\ndense 2", '\n'), {})
        .image_side;
  } catch (const UsageError& error) {
    throw UsageError(blame_model(error.what(), "settings", model));
  }
}

}  // namespace

std::string blame_model(const std::string& message, std::string_view file, const std::string& model) {
  const size_t end = message.find(": ");
  return message.starts_with(std::string(file) + ":") && end != std::string::npos
             ? formatted("model '{}'{}", model, message.substr(end))
             : message;
}

ModelDraft::ModelDraft(std::string name, std::string settings)
    : name_(std::move(name)), settings_(std::move(settings)) {
  constexpr size_t kLongestName = 200;
  if (trim(name_).empty() || name_.size() > kLongestName ||
      std::ranges::any_of(name_, [](unsigned char c) { return c < ' '; })) {
    throw UsageError(formatted("{} cannot name a model. Give one line of 1 to {} characters.",
                               models::quote(name_), kLongestName));
  }
  const int64_t side = side_in(settings_, name_);
  append({.output = graph_.add_input({Shape{1, side, side, 3}})});
}

Shape ModelDraft::shape(TensorId tensor) const { return graph_.shape(layers_[places_.at(tensor)].output); }

ModelDraft::TensorId ModelDraft::add_layer(const std::string& line, std::span<const TensorId> inputs) {
  Layer layer{.line = line};
  try {
    for (const TensorId input : inputs) {
      if (!places_.contains(input)) {
        throw models::Mistake(
            0, "its input is not from this model. Give its images(), or one of its layers' outputs.");
      }
      layer.inputs.push_back(places_.at(input));
    }
    if (inputs.empty()) {
      throw models::Mistake(0, "it has no input. Give it one or more.");
    }
    if (!is_merge(line)) {
      models::Network network({});
      network.append(models::parse_line(line, 0));
      layer.output = network.build(builder_, layers_[layer.inputs.front()].output);
    } else if (inputs.size() == 1) {
      return inputs.front();
    } else {
      layer.output = merge(layer);
    }
  } catch (const models::Mistake& mistake) {
    refuse(formatted("layer {} ({}): {}", layers_.size(), line, mistake.what()));
  }
  return append(std::move(layer));
}

ModelDraft::TensorId ModelDraft::append(Layer layer) {
  static std::atomic<TensorId> last_id = 0;
  const TensorId id = ++last_id;
  layers_.push_back(std::move(layer));
  places_[id] = layers_.size() - 1;
  return id;
}

graph::Value ModelDraft::merge(const Layer& layer) {
  models::Network::Marks marks;
  std::vector<std::string> lines = {layer.line};
  for (const size_t input : layer.inputs) {
    const std::string mark = formatted("t{}", input);
    marks[mark] = layers_[input].output;
    lines.insert(lines.end(), {"branch", "from " + mark});
  }
  lines.emplace_back("end");
  models::Network network({});
  network.append(models::parse_statements(lines).front());
  return network.build(builder_, layers_[layer.inputs.front()].output, marks);
}

void ModelDraft::require_finished() const {
  const Shape logits = graph_.shape(layers_.back().output);
  const auto has_weights = [](const Layer& layer) {
    return layer.line.starts_with("dense") || layer.line.find("conv") != std::string::npos;
  };
  if (logits.rank() != 2 || logits.channels() < 2 || std::ranges::none_of(layers_, has_weights)) {
    refuse(
        "a network needs weights, and must end in one logit for each of two or more classes. End it with "
        "dense().");
  }
  std::set<size_t> read;
  for (const Layer& layer : layers_) {
    read.insert(layer.inputs.begin(), layer.inputs.end());
  }
  for (size_t place = 1; place + 1 < layers_.size(); ++place) {
    if (!read.contains(place)) {
      refuse(
          formatted("layer {} ({}): nothing uses its output. Pass that on to a later layer, or leave it out.",
                    place, layers_[place].line));
    }
  }
}

std::string ModelDraft::text() const {
  require_finished();
  std::set<size_t> marked;
  std::vector<std::string> parts(layers_.size());
  parts.front() = settings_ + "\n\n";
  for (size_t place = 1; place < layers_.size(); ++place) {
    const Layer& layer = layers_[place];
    const auto fetch = [&](size_t input, const char* indent) -> std::string {
      if (input + 1 == place) {
        return "";
      }
      marked.insert(input);
      return formatted("{}from t{}\n", indent, input);
    };
    if (!is_merge(layer.line)) {
      parts[place] = fetch(layer.inputs.front(), "") + layer.line + "\n";
      continue;
    }
    parts[place] = layer.line + "\n";
    for (const size_t input : layer.inputs) {
      parts[place] += "  branch\n" + fetch(input, "    ");
    }
    parts[place] += "end\n";
  }
  for (const size_t place : marked) {
    parts[place] += formatted("mark t{}\n", place);
  }
  return join(parts, "");
}

void ModelDraft::refuse(const std::string& reason) const {
  throw UsageError(formatted("model '{}': {}", name_, reason));
}

}  // namespace cnnbench::api
