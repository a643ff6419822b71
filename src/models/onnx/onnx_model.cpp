#include "models/onnx/onnx_model.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "models/onnx/rules.h"

namespace cnnbench::models {
namespace onnx {
namespace {

using formats::OnnxNode;

constexpr int64_t kOldestOpset = 13;
constexpr int64_t kMostGraphNodes = 20'000;

// The part of a file that its first output needs, and how images enter it.
struct Source {
  std::string path;
  std::vector<OnnxNode> nodes;
  std::map<std::string, std::shared_ptr<const formats::OnnxTensor>> initializers;
  std::vector<formats::OnnxInput> inputs;  // a file that runs has one
  std::string output;
  bool channels_last = false;
  bool has_open_size = false;
  int64_t file_batch = 1;
};

bool is_statistic_of(const OnnxNode& node, size_t input) {
  return node.op == "BatchNormalization" && input >= 3;
}

Source needed_part(const std::string& path, formats::OnnxFile file) {
  Source source{.path = path, .output = file.outputs[0]};
  std::set<std::string> needed = {source.output};
  for (OnnxNode& node : std::views::reverse(file.nodes)) {
    if (std::ranges::any_of(
            node.outputs, [&](const std::string& name) { return !name.empty() && needed.contains(name); })) {
      needed.insert(node.inputs.begin(), node.inputs.end());
      source.nodes.push_back(std::move(node));
    }
  }
  std::ranges::reverse(source.nodes);
  for (formats::OnnxTensor& tensor : file.initializers) {
    const std::string name = tensor.name;
    source.initializers[name] = std::make_shared<const formats::OnnxTensor>(std::move(tensor));
  }
  for (const formats::OnnxInput& input : file.inputs) {
    if (!source.initializers.contains(input.name) && needed.contains(input.name)) {
      source.inputs.push_back(input);
    }
  }
  return source;
}

std::string describe_inputs(const Source& source) {
  std::vector<std::string> inputs;
  inputs.reserve(source.inputs.size());
  for (const formats::OnnxInput& input : source.inputs) {
    inputs.push_back(formatted("'{}' with {} axes", input.name, input.sizes ? input.sizes->size() : 4));
  }
  return inputs.empty() ? "none of its inputs" : join(inputs, ", ");
}

void refuse_unsupported_ops(const Source& source) {
  std::map<std::string, int> counts;
  std::set<std::string> from_images;
  for (const formats::OnnxInput& input : source.inputs) {
    from_images.insert(input.name);
  }
  for (const OnnxNode& node : source.nodes) {
    const auto depends = [&](const std::string& name) { return from_images.contains(name); };
    const bool on_activations = node.op == "CastLike" ? !node.inputs.empty() && depends(node.inputs[0])
                                                      : node.op != "Shape" && node.op != "Size" &&
                                                            std::ranges::any_of(node.inputs, depends);
    if (on_activations) {
      from_images.insert(node.outputs.begin(), node.outputs.end());
    }
    if (const Rule* rule = find_rule(node.op); rule == nullptr || (rule->only_constants && on_activations)) {
      ++counts[node.op + (rule != nullptr ? " on activations" : "")];
    }
  }
  std::vector<std::string> listed;
  listed.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    listed.push_back(count > 1 ? formatted("{} ({} nodes)", op, count) : op);
  }
  if (!listed.empty()) {
    throw RunError(
        formatted("'{}' has ops that cnnbench lacks: {}. Export the network without the parts that need "
                  "them; docs/onnx.md lists the ops that run.",
                  source.path, join(listed, ", ")));
  }
}

// A convolution takes its channels first, so the first op that cares about axes tells. Failing that, images
// have few channels.
bool has_channels_last(const Source& source, const std::vector<int64_t>& sizes) {
  std::set<std::string> like_input = {source.inputs[0].name};
  for (const OnnxNode& node : source.nodes) {
    if (std::ranges::none_of(node.inputs,
                             [&](const std::string& name) { return like_input.contains(name); })) {
      continue;
    }
    const auto order = node.attributes.find("perm");
    if (node.op == "Conv" ||
        (order != node.attributes.end() && order->second.integers == std::vector<int64_t>{0, 3, 1, 2})) {
      return node.op != "Conv";
    }
    if (std::ranges::count(split("Add Cast Div Identity Mul Pad Resize Sub", ' '), node.op) > 0) {
      like_input.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  const auto could_be_channels = [](int64_t size) { return size >= 1 && size <= 4; };
  return could_be_channels(sizes[3]) && !could_be_channels(sizes[1]);
}

// Height, width and channels.
std::array<int64_t, 3> image_shape(const Source& source, const std::vector<int64_t>& sizes,
                                   const OnnxSettings& settings) {
  std::array shape = source.channels_last ? std::array{sizes[1], sizes[2], sizes[3]}
                                          : std::array{sizes[2], sizes[3], sizes[1]};
  const std::array<int64_t, 3> fixed = shape;
  const std::array<int64_t, 3> given =
      settings.input_shape.value_or(settings.shape_if_open.value_or(std::array<int64_t, 3>{}));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (settings.input_shape && fixed[axis] > 0 && given[axis] > 0 && given[axis] != fixed[axis]) {
      constexpr std::array kNames = {"height", "width", "number of channels"};
      throw UsageError(
          formatted("--input_shape gives a {} of {}, but '{}' fixes it at {}. Give that, or "
                    "export "
                    "the model with that axis open or at that size.",
                    kNames.at(axis), given[axis], source.path, fixed[axis]));
    }
    shape[axis] = fixed[axis] > 0 ? fixed[axis] : given[axis];
  }
  shape[2] = shape[2] > 0 ? shape[2] : 3;
  if (shape[0] == 0 || shape[1] == 0) {
    throw UsageError(
        formatted("'{}' leaves the size of its images open. Give the height and the width, as in "
                  "--input_shape=224x224.",
                  source.path));
  }
  return shape;
}

// Builds a file's network into a graph, for the batch of `images`.
class Import {
 public:
  Import(const Source& source, Builder& builder, Value images)
      : source_(source), tensors_(builder, builder.shape(images)[0], source.file_batch) {
    const Shape nhwc = builder.shape(images);
    const Shape shape =
        source.channels_last ? Shape{1, nhwc[1], nhwc[2], nhwc[3]} : Shape{1, nhwc[3], nhwc[1], nhwc[2]};
    known_[source.inputs[0].name] = tensors_.add(
        {.shape = shape,
         .layout = source.channels_last ? Layout::row_major(shape) : Layout::ordered(shape, {0, 2, 3, 1}),
         .batched = true,
         .place = source.file_batch > 1 ? std::optional(BatchPlace()) : std::nullopt,
         .value = images});
    for (const OnnxNode& node : source.nodes) {
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        if (!is_statistic_of(node, input) && node.op != "Identity") {  // that makes a weight of its own
          claimed_.insert(node.inputs[input]);
        }
      }
    }
  }

  // Returns the logits: [N, classes], or [N, H, W, classes].
  Value run(Model& model, ImportFacts& facts) {
    for (const OnnxNode& node : source_.nodes) {
      place_ = formatted("{} node '{}'", node.op, node.name.empty() ? node.outputs[0] : node.name);
      add(node);
    }
    place_ = formatted("output '{}'", source_.output);
    const Value logits = output(model, facts);
    keep_only_what_makes(logits);
    return logits;
  }

  // What was being built.
  const std::string& place() const { return place_; }

 private:
  Ref find(const std::string& name) {
    if (const auto found = known_.find(name); found != known_.end()) {
      return found->second;
    }
    if (const auto stored = source_.initializers.find(name); stored != source_.initializers.end()) {
      return known_[name] = tensors_.stored(stored->second, name, true);
    }
    throw Refusal(formatted(
        "it needs '{}', which is no initializer, and no output of an earlier node that cnnbench computes",
        name));
  }

  // Exporters store equal tensors once, and may store statistics as constants. Each norm must have its own.
  Ref own_statistic(const OnnxNode& node, const std::string& name) {
    const Ref given = find(name);
    if (given->weight && claimed_.insert(name).second) {
      return given;
    }
    const std::vector<double> numbers = tensors_.numbers(given);
    auto copy = std::make_shared<formats::OnnxTensor>(
        formats::OnnxTensor{.type = OnnxType::kDouble, .shape = given->shape});
    copy->bytes.assign(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
    return tensors_.stored(
        copy,
        formatted("{}/{}", node.outputs[0], &name == &node.inputs[3] ? "moving_mean" : "moving_variance"),
        true);
  }

  void add(const OnnxNode& node) {
    Call& call = calls_.emplace_back(Call{.tensors = tensors_, .node = node});
    for (const std::string& name : node.inputs) {
      const Ref input = name.empty()                                ? nullptr
                        : is_statistic_of(node, call.inputs.size()) ? own_statistic(node, name)
                                                                    : find(name);
      if (input != nullptr && !input->sequence.empty() && node.op != "SequenceAt") {
        throw Refusal("it is given a sequence");
      }
      call.inputs.push_back(input);
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty() && (known_.contains(name) || source_.initializers.contains(name))) {
        throw Refusal(formatted("its output '{}' is defined twice", name));
      }
    }
    tensors_.begin_node(node.name);
    call.outputs = run_rule(call);
    for (size_t index = 0; index < std::min(call.outputs.size(), node.outputs.size()); ++index) {
      const Ref output = known_[node.outputs[index]] = call.outputs[index];
      if (output->origin == nullptr && std::ranges::count(call.inputs, output) == 0) {
        output->origin = &call;
      }
    }
    if (std::ssize(tensors_.graph().nodes()) > 4 * kMostGraphNodes) {
      throw Refusal(formatted("the network passes the limit of {} ops", kMostGraphNodes));
    }
  }

  Value output(Model& model, ImportFacts& facts) {
    Ref y = find(source_.output);
    if (!y->batched || !y->value) {
      throw Refusal("it is no tensor that depends on the images");
    }
    // At a batch of 1, an exporter may have squeezed the batch's axis away.
    y = !y->place && (y->rank() == 0 || y->shape[0] != 1) ? with_rank(tensors_, y, y->rank() + 1) : y;
    if ((y->place && y->place->axis != 0) || y->shape[0] != 1) {
      throw Refusal(formatted("its first axis must be the batch, and its shape is {}",
                              tensors_.file_shape(y).to_string()));
    }
    const std::vector<int64_t>& sizes = y->shape.sizes();
    Layout layout = Layout::row_major(y->shape);
    std::vector<int64_t> logits = {tensors_.examples(y), y->shape.elements()};
    if (y->rank() == 4 && !source_.channels_last && sizes[2] * sizes[3] > 1 && sizes[1] * sizes[2] > 1) {
      layout = Layout::ordered(y->shape, {0, 2, 3, 1});
      logits = {logits[0], sizes[2], sizes[3], sizes[1]};
    } else if ((y->rank() == 3 || y->rank() == 4) && sizes.back() > 1 && sizes.back() < logits[1]) {
      logits = {logits[0], sizes[1], y->rank() == 4 ? sizes[2] : 1, sizes.back()};
    } else if (y->rank() == 4 && sizes[1] > 1 && sizes[2] > 1) {
      logits = {logits[0], sizes[1], sizes[2], 1};
    }
    facts.output = {.shape = Shape({sizes.begin() + 1, sizes.end()}),
                    .axes = *Layout::row_major(y->shape).walk_for(layout)};
    model.classes = logits.back();
    model.labels_pixels = logits.size() == 4;
    // Any change of order has to come before a final softmax, since training looks for the logits just there.
    const Call* last = y->origin;
    const int classes = logits.size() == 4 && !source_.channels_last && y->rank() == 4 ? 1 : y->rank() - 1;
    if (last != nullptr && last->node.op == "Softmax" && y->shape[classes] == model.classes &&
        axis_of(last->integer("axis", -1), y->rank()) == classes) {
      model.ends_in_softmax = true;
      return tensors_.builder().apply(Softmax{}, {tensors_.value_of(last->input(0), layout, Shape(logits))});
    }
    return with_softmax_last(tensors_.value_of(y, layout, Shape(logits)), model);
  }

  // The same for a softmax that only reshapes follow.
  Value with_softmax_last(Value y, Model& model) {
    Graph& graph = tensors_.graph();
    const Uses uses(graph);
    std::optional<size_t> last = uses.producer(y);
    if (last && graph.nodes()[*last].is<Reshape>()) {
      last = uses.producer(graph.nodes()[*last].inputs[0]);
    }
    model.ends_in_softmax = last && graph.nodes()[*last].is<Softmax>() &&
                            graph.shape(graph.nodes()[*last].inputs[0]).channels() == model.classes;
    if (!model.ends_in_softmax) {
      return last ? y : graph.add(Copy{}, {y});  // an input cannot be an output
    }
    const Shape shape = graph.shape(y);
    return graph.add(Softmax{}, {tensors_.reshaped(graph.nodes()[*last].inputs[0], shape)});
  }

  void keep_only_what_makes(Value logits) {
    Graph& graph = tensors_.graph();
    std::set<Value> needed = {logits};
    const auto is_needed = [&](Value value) { return needed.contains(value); };
    for (const Node& node : std::views::reverse(graph.nodes())) {
      if (std::ranges::any_of(node.outputs, is_needed)) {
        needed.insert(node.inputs.begin(), node.inputs.end());
        needed.insert(node.outputs.begin(), node.outputs.end());
      }
    }
    std::erase_if(graph.mutable_nodes(), [&](const Node& node) {
      return node.is<UpdateMovingStatistics>() ? !is_needed(node.inputs[2]) : !is_needed(node.outputs[0]);
    });
    for (const Node& node : graph.nodes()) {
      needed.insert(node.inputs.begin(), node.inputs.end());
    }
    std::erase_if(graph.mutable_variables(),
                  [&](const Variable& variable) { return !is_needed(variable.value); });
    if (std::ssize(graph.nodes()) > kMostGraphNodes) {
      throw Refusal(formatted("the network passes the limit of {} ops", kMostGraphNodes));
    }
  }

  const Source& source_;
  Tensors tensors_;
  std::map<std::string, Ref> known_;
  std::set<std::string> claimed_;  // names that cannot become a norm's moving statistic
  std::deque<Call> calls_;
  std::string place_;
};

// The reason that a file cannot run, as the user reads it.
class Unfit : public RunError {
 public:
  Unfit(const std::string& message, bool mixing) : RunError(message), mixes_examples(mixing) {}
  bool mixes_examples;
};

Value build(const Source& source, Builder& builder, Value images, Model& model, ImportFacts& facts) {
  Import import(source, builder, images);
  const auto unfit = [&](const std::exception& error, bool mixes_examples = false) {
    const std::string_view remedy =
        source.has_open_size && !mixes_examples
            ? "Try another --input_shape, such as the size that the model was made for"
        : source.file_batch > 1 && !mixes_examples ? "Export the model again, at a batch of 1"
                                                   : "Change that part of the model, or export it again";
    return Unfit(formatted("'{}' cannot run because of its {}: {}. {}; docs/onnx.md says what runs.",
                           source.path, import.place(), error.what(), remedy),
                 mixes_examples);
  };
  try {
    return import.run(model, facts);
  } catch (const MixesExamples& error) {
    throw unfit(error, true);
  } catch (const Refusal& error) {
    throw unfit(error);
  } catch (const GraphError& error) {
    throw unfit(error);
  } catch (const formats::FormatError& error) {
    throw unfit(error);
  }
}

std::vector<std::string> training_notes(const Source& source) {
  const auto has_op = [&](std::string_view part) {
    return std::ranges::any_of(source.nodes,
                               [&](const OnnxNode& node) { return node.op.find(part) != std::string::npos; });
  };
  // TorchScript's exporter gives this name to the weights into which it has folded a norm.
  const bool has_folded_weights = std::ranges::any_of(
      source.initializers, [](const auto& entry) { return entry.first.starts_with("onnx::Conv"); });
  std::vector<std::string> notes;
  if (has_folded_weights || (has_op("Conv") && !has_op("Normalization") && !has_op("Sqrt"))) {
    notes.push_back(
        formatted("'{}' has convolutions without batch norms. If the model had norms there, its exporter has "
                  "folded them, and training this file is less work than training the model. docs/onnx.md "
                  "says how to keep them.",
                  source.path));
  }
  return notes;
}

}  // namespace
}  // namespace onnx

Model read_onnx_model(const std::filesystem::path& path, const OnnxSettings& settings) {
  formats::OnnxFile file = formats::read_onnx_file(path);
  if (file.opset < onnx::kOldestOpset) {
    throw RunError(
        formatted("'{}' has opset {}, and cnnbench reads {} and later. Export it again with a later one, or "
                  "convert it with onnx.version_converter.",
                  path.string(), file.opset, onnx::kOldestOpset));
  }
  const auto source = std::make_shared<onnx::Source>(onnx::needed_part(path.string(), std::move(file)));
  onnx::refuse_unsupported_ops(*source);
  const std::vector<int64_t> sizes = source->inputs.size() == 1
                                         ? source->inputs[0].sizes.value_or(std::vector<int64_t>(4))
                                         : std::vector<int64_t>();
  if (sizes.size() != 4) {
    throw RunError(
        formatted("'{}' must take one input, a batch of images with four axes, but its first output needs "
                  "{}. Wrap the model so that it takes only images.",
                  path.string(), onnx::describe_inputs(*source)));
  }
  source->channels_last = onnx::has_channels_last(*source, sizes);
  source->has_open_size = sizes[2] == 0;  // the height or the width, in either layout
  const auto [height, width, channels] = onnx::image_shape(*source, sizes, settings);
  try {
    formats::checked_onnx_shape({std::max<int64_t>(sizes[0], 2), height, width, channels});
  } catch (const formats::FormatError& error) {
    throw RunError(
        formatted("the input of '{}' is too large: {}. Use smaller images.", path.string(), error.what()));
  }

  Model model{.name = path.string(),
              .image_side = height,
              .image_width = width,
              .image_channels = channels,
              .features_are_logits = true,
              .default_rate = fixed_rate(0.001),
              .follows_torchvision = true};
  ImportFacts facts;
  const auto try_with_batch = [&](int64_t file_batch) {
    source->file_batch = file_batch;
    Graph graph;
    Builder builder(graph, {});
    onnx::build(*source, builder, graph.add_input({model.input_shape(2)}), model, facts);
  };
  // An open batch is read as 2, which shows up any node that mixes the examples. But a file may call its
  // batch open and still have 1 in its reshapes.
  try {
    try_with_batch(sizes[0] > 0 ? sizes[0] : 2);
  } catch (const onnx::Unfit& unfit) {
    if (sizes[0] > 0 || unfit.mixes_examples) {
      throw;
    }
    try_with_batch(1);
  }

  std::ranges::copy(std::views::keys(source->initializers), std::inserter(facts.names, facts.names.end()));
  facts.training_notes = onnx::training_notes(*source);
  model.imported = std::make_shared<const ImportFacts>(std::move(facts));
  model.features = [source](Builder& builder, Value images) {
    Model known_already;
    ImportFacts facts_known_already;
    return onnx::build(*source, builder, images, known_already, facts_known_already);
  };
  return model;
}

}  // namespace cnnbench::models
