#include "engines/tensorflow/program.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "engines/tensorflow/lowering.h"
#include "engines/tensorflow/run_metadata.h"
#include "formats/graph_def_text.h"

namespace cnnbench::engines::tensorflow {
namespace {

DataType compute_type_of(Precision precision) {
  if (precision == Precision::kFp32) {
    return DataType::kFloat;
  }
  return precision == Precision::kBf16 ? DataType::kBfloat16 : DataType::kHalf;
}

// A whole step is one run of the session, as in the original. Phases that run apart leave their gradients in
// device variables, whose ops are added only when that first happens.
class SessionProgram final : public Program {
 public:
  SessionProgram(Runtime& runtime, Graph graph)
      : runtime_(runtime),
        ops_(runtime.ops),
        stored_(runtime.stored),
        graph_(std::move(graph)),
        carried_(values_to_apply(graph_, /*only_gradients=*/false)),
        gradients_(values_to_apply(graph_, /*only_gradients=*/true)),
        frozen_(runtime.config.tensorflow.freezes && graph_.is_frozen()) {
    for (const Variable& variable : graph_.variables()) {
      device_variables_[variable.value] = &stored_.variable(variable.name, graph_.shape(variable.value));
    }
    for (const Value input : graph_.inputs()) {
      add_input(input);
    }
    if (!frozen_) {
      lower_passes();
    }
  }

  void write(Value value, std::span<const std::byte> bytes) override {
    check_size(value, bytes.size());
    if (const auto fed = fed_.find(value); fed != fed_.end()) {
      fed->second.value = Tensor(graph_.type(value), bytes);
    } else {
      stored_.write(device_variable_of(value), bytes);
      fetched_.erase(value);
    }
  }

  void read(Value value, std::span<std::byte> bytes) override {
    check_size(value, bytes.size());
    if (const auto fed = fed_.find(value); fed != fed_.end()) {
      std::memcpy(bytes.data(), fed->second.value.bytes().data(), bytes.size());
    } else if (const auto fetched = fetched_.find(value); fetched != fetched_.end()) {
      std::memcpy(bytes.data(), fetched->second.bytes().data(), bytes.size());
    } else if (ran_whole_step_ && device_variable_of(value).kind == DeviceVariable::Kind::kGradient &&
               std::ranges::count(graph_.outputs(), value) == 0) {
      throw std::invalid_argument("a whole step keeps no gradients");
    } else {
      stored_.read(device_variable_of(value), bytes);
    }
  }

  void run_gradients(const GradientReady& on_ready) override {
    if (!keeping_gradients_) {
      keeping_gradients_ = keep(carried_);
    }
    run_passes(*keeping_gradients_);
    ran_whole_step_ = false;
    if (on_ready) {
      std::ranges::for_each(gradients_, std::cref(on_ready));
    }
  }

  void run_apply() override {
    if (const Operations& targets = updates(/*in_one_run=*/false); !targets.empty()) {
      run({.targets = targets});
    }
  }

  void run_step() override {
    run_passes(updates(/*in_one_run=*/true));
    ran_whole_step_ = true;
  }

  void observe(KernelObserver observer) override { observer_ = std::move(observer); }

  std::vector<ExportedGraph> export_graphs(bool optimized, bool as_text) override {
    std::vector<ExportedGraph> graphs = optimized_;
    if (!optimized) {
      graphs = {{.contents = runtime_.session.graph_def()}};
    }
    if (as_text) {
      for (ExportedGraph& graph : graphs) {
        graph.contents = formats::format_graph_def(graph.contents);
      }
    }
    return graphs;
  }

 private:
  struct Feed {
    Output placeholder;
    Tensor value;
  };

  // The forward and backward passes, as TensorFlow has them.
  struct Passes {
    Lowering lowering;
    uint64_t version = 0;  // of the variables, when it was made
    std::vector<Value> outputs;
    Request request;  // which fetches those
  };

  // Labels and scalars are fed with each run. Images stay, since synthetic ones never change.
  void add_input(Value input) {
    const TensorType& type = graph_.type(input);
    if (type.element == ElementType::kFloat32 && type.shape.rank() > 1) {
      const bool is_images =
          input == graph_.inputs().front() && graph_.nodes().front().phase == Phase::kForward;
      device_variables_[input] =
          &stored_.add(DeviceVariable::Kind::kInput, type.shape,
                       is_images ? compute_type_of(runtime_.config.precision) : DataType::kFloat);
    } else {
      ops_.enter("input");
      fed_.emplace(input, Feed{ops_.placeholder(data_type_of(type.element), type.shape), Tensor(type)});
    }
  }

  void check_size(Value value, size_t bytes) const {
    if (const int64_t size = graph_.type(value).bytes(); std::cmp_not_equal(size, bytes)) {
      throw std::invalid_argument(formatted("a tensor of {} bytes met a buffer of {}", size, bytes));
    }
  }

  const DeviceVariable& device_variable_of(Value value) {
    if (!device_variables_.contains(value)) {
      if (std::ranges::count(carried_, value) + std::ranges::count(graph_.outputs(), value) == 0) {
        throw std::invalid_argument("only inputs, outputs, variables and gradients can be read or written");
      }
      device_variables_[value] = &stored_.add(DeviceVariable::Kind::kGradient, graph_.shape(value));
    }
    return *device_variables_[value];
  }

  Lowering new_lowering() {
    Lowering lowering(ops_, graph_, runtime_.config, compute_type_of(runtime_.config.precision));
    for (const auto& [value, tensor] : device_variables_) {
      lowering.bind(value, *tensor);
    }
    for (const auto& [value, feed] : fed_) {
      lowering.bind(value, feed.placeholder);
    }
    return lowering;
  }

  void bind_weights_as_constants(Lowering& lowering) {
    for (const Variable& variable : graph_.variables()) {
      HostTensor weights(graph_.type(variable.value));
      stored_.read(device_variable_of(variable.value), weights.bytes());
      ops_.enter("frozen/" + variable.name);
      lowering.bind(variable.value, ops_.constant(DataType::kFloat, weights.type().shape, weights.bytes()));
    }
  }

  void lower_passes() {
    Passes& passes = passes_.emplace(Passes{.lowering = new_lowering(), .version = stored_.version()});
    Lowering& lowering = passes.lowering;
    if (frozen_) {
      bind_weights_as_constants(lowering);
    }
    Operations& targets = passes.request.targets;
    for (const Phase phase : {Phase::kForward, Phase::kBackward}) {
      std::ranges::copy(lowering.lower(phase), std::back_inserter(targets));
    }
    std::vector<Value> staying;  // on the device, until somebody asks
    Operations fetching;
    ops_.enter("output");
    for (const Value output : graph_.outputs()) {
      const Node* node = lowering.producer(output);
      if (node != nullptr && node->phase == Phase::kBackward && graph_.shape(output).rank() > 0) {
        staying.push_back(output);
      } else if (node != nullptr) {
        passes.outputs.push_back(output);
        fetching.push_back(
            passes.request.fetches.emplace_back(ops_.add("Identity", {lowering.plain(output)})).operation);
      }
    }
    lowering.update_after({ops_.add("NoOp", {}, {}, fetching).operation});
    std::ranges::copy(keep(staying), std::back_inserter(targets));
  }

  // Returns the ops that leave these in their device variables.
  Operations keep(const std::vector<Value>& values) {
    Operations assignments;
    for (const Value value : values) {
      if (const DeviceVariable& tensor = device_variable_of(value);
          tensor.kind == DeviceVariable::Kind::kGradient) {
        ops_.enter("kept");
        assignments.push_back(tensor.assign(ops_, passes_.value().lowering.plain(value)));
      }
    }
    return assignments;
  }

  bool divisors_are_one() const {
    return std::ranges::all_of(graph_.nodes(), [&](const Node& node) {
      if (!node.is<Update>()) {
        return true;
      }
      const auto fed = fed_.find(node.inputs[3]);
      return fed != fed_.end() && *reinterpret_cast<const float*>(fed->second.value.bytes().data()) == 1;
    });
  }

  const Operations& updates(bool in_one_run) {
    const bool undivided = divisors_are_one();
    const auto [found, is_new] = updates_.try_emplace({in_one_run, undivided});
    if (is_new && graph_.phase() == Phase::kApply) {
      if (!in_one_run) {
        std::ranges::for_each(carried_, [&](Value value) { device_variable_of(value); });
      }
      Lowering lowering = in_one_run ? passes_.value().lowering : new_lowering();
      if (undivided) {
        lowering.assume_divisor_of_one();
      }
      found->second = lowering.lower(Phase::kApply);
    }
    return found->second;
  }

  void run_passes(const Operations& more_targets) {
    if (frozen_ && (!passes_ || passes_->version != stored_.version())) {
      lower_passes();
    }
    const Passes& passes = passes_.value();
    Request request = passes.request;
    request.targets.insert(request.targets.end(), more_targets.begin(), more_targets.end());
    std::vector<Tensor> mask_values;
    for (const MaskFeeds& feeds : passes.lowering.mask_feeds()) {
      const auto mask =
          feeds.op.mask(reinterpret_cast<const int32_t*>(fed_.at(feeds.seed).value.bytes().data()));
      const auto state = std::bit_cast<uint64_t>(mask.random);
      request.feed(feeds.state, mask_values.emplace_back(DataType::kUint64, Shape(), sizeof(state),
                                                         std::as_bytes(std::span(&state, 1))));
      request.feed(feeds.keep,
                   mask_values.emplace_back(TensorType(), std::as_bytes(std::span(&mask.keep, 1))));
    }
    fetched_.clear();
    if (request.fetches.empty() && request.targets.empty()) {  // the graph only applies
      return;
    }
    std::vector<Tensor> fetched = run(std::move(request));
    for (size_t index = 0; index < fetched.size(); ++index) {
      fetched_.emplace(passes.outputs[index], std::move(fetched[index]));
    }
  }

  std::vector<Tensor> run(Request request) {
    const bool on_gpu = runtime_.config.gpu.has_value();
    const bool keeps_graphs = optimized_.empty() && !runtime_.config.optimized_graph_prefix.empty();
    request.options = run_options(observer_ != nullptr, on_gpu, keeps_graphs);
    for (const auto& [value, feed] : fed_) {
      request.feed(feed.placeholder, feed.value);
    }
    stored_.flush();
    Reply reply = runtime_.session.run(request);
    if (!graph_.is_frozen()) {
      stored_.note_change();
    }
    if (keeps_graphs) {
      optimized_ = partition_graphs(reply.metadata);
    }
    if (observer_) {
      report_kernels(reply.metadata, graph_, on_gpu, observer_);
    }
    return std::move(reply.fetched);
  }

  Runtime& runtime_;
  OpWriter& ops_;
  DeviceVariables& stored_;
  Graph graph_;
  std::vector<Value> carried_;  // from one phase to the next
  std::vector<Value> gradients_;
  bool ran_whole_step_ = false;
  bool frozen_;  // its weights are constants, so it is lowered anew when they change
  std::map<Value, const DeviceVariable*> device_variables_;
  std::map<Value, Feed> fed_;
  std::map<Value, Tensor> fetched_;
  std::optional<Passes> passes_;
  std::optional<Operations> keeping_gradients_;
  std::map<std::pair<bool, bool>, Operations> updates_;  // by in_one_run, and by a divisor of 1
  KernelObserver observer_;
  std::vector<ExportedGraph> optimized_;
};

}  // namespace

std::unique_ptr<Program> make_program(Runtime& runtime, const Graph& graph) {
  return std::make_unique<SessionProgram>(runtime, graph);
}

}  // namespace cnnbench::engines::tensorflow
