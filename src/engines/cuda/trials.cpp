#include "engines/cuda/trials.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cnnbench::engines::cuda {
namespace {

// The layer's nodes, after a fill for each value that others would have written.
Graph layer_alone(const Graph& graph, const Layer& layer) {
  std::set<Value> defined(graph.inputs().begin(), graph.inputs().end());
  for (const Variable& variable : graph.variables()) {
    defined.insert(variable.value);
  }
  Graph alone = graph;
  std::vector<Node>& nodes = alone.mutable_nodes();
  nodes.clear();
  for (const size_t index : layer.nodes) {
    const Node& node = graph.nodes()[index];
    for (const Value value : node.reads()) {
      if (defined.insert(value).second) {
        nodes.push_back({.op = Fill{.shape = graph.shape(value)}, .outputs = {value}});
      }
    }
    defined.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const size_t index : layer.nodes) {
    nodes.push_back(graph.nodes()[index]);
  }
  return alone;
}

class CudaTrial final : public KernelTrial {
 public:
  CudaTrial(const Graph& alone, size_t layer_nodes, const Target& target, Device& device,
            Transfers& transfers)
      : plan_(make_plan(alone, target)),
        first_node_(alone.nodes().size() - layer_nodes),
        precision_(target.precision),
        device_(device),
        transfers_(transfers),
        start_(device.make_event()),
        end_(device.make_event()) {
    int64_t variable_bytes = 0;
    for (const Variable& variable : alone.variables()) {
      variable_bytes = std::max(variable_bytes, alone.stored_bytes(variable.value));
    }
    memory_ = device.allocate(plan_.bytes() + kFingerprintBytes + variable_bytes);
  }

  // Throws if a library refuses the kernel, which may show only when it is run.
  void warm_up(const Target& target) {
    schedule_ = make_schedule(plan_, target, memory_.get(), [&](const Variable& /*variable*/) {
      return fingerprint_memory() + kFingerprintBytes;  // they are only read
    });
    fill_with_noise();
    queue_layer();
    device_.finish(Stream::kCompute);
    recording_ = device_.capture([&] { queue_layer(); });
  }

  double run() override {
    start_->record(Stream::kCompute);
    recording_->replay();
    end_->record(Stream::kCompute);
    end_->wait();
    return end_->seconds_since(*start_);
  }

  // Of each node's outputs, taken before the next node may overwrite them.
  Fingerprints fingerprints() override {
    device_.clear(memory_.get(), plan_.bytes(), Stream::kCompute);  // it may hold the last kernel's result
    fill_with_noise();
    Fingerprint kernel;
    kernel.sums = reinterpret_cast<float*>(fingerprint_memory());
    Fingerprints all;
    for (size_t node = first_node_; node < schedule_.calls.size(); ++node) {
      device_.run_all(schedule_.calls[node]);
      for (const Value output : plan_.graph.nodes()[node].outputs) {
        std::vector<float>& sums = all.emplace_back(launch(kernel, output));
        device_.finish(Stream::kCompute);
        transfers_.download(std::as_writable_bytes(std::span(sums)), fingerprint_memory());
      }
    }
    return all;
  }

 private:
  static constexpr int64_t kMostBlocks = 1024;
  static constexpr int64_t kFingerprintBytes = 4 * kMostBlocks;

  std::byte* fingerprint_memory() const { return memory_.get() + plan_.bytes(); }

  // Returns the number of its blocks.
  template <typename Kernel>
  int64_t launch(Kernel kernel, Value value) {
    kernel.tensor = {.data = schedule_.addresses[value.id],
                     .type = plan_.graph.is_16_bit(value) ? precision_ : Precision::kFp32};
    kernel.elements = plan_.graph.shape(value).elements();
    kernel.share = divide_up(kernel.elements, kMostBlocks);
    const int64_t blocks = divide_up(kernel.elements, kernel.share);
    kernel.seed = value.id;
    device_.run(Launch{.kernel = kernel, .blocks = blocks}, Stream::kCompute);
    return blocks;
  }

  // A GPU multiplies zeros faster than real data, and they would hide a wrong result.
  void fill_with_noise() {
    std::set<Value> written;
    for (const Node& node : std::span(plan_.graph.nodes()).subspan(first_node_)) {
      for (const Value value : node.reads()) {
        if (written.insert(value).second) {
          launch(FillNoise(), value);
        }
      }
      written.insert(node.outputs.begin(), node.outputs.end());
    }
    device_.run_all(schedule_.packing);
  }

  void queue_layer() {
    for (const std::vector<Call>& calls : std::span(schedule_.calls).subspan(first_node_)) {
      device_.run_all(calls);
    }
  }

  Plan plan_;
  size_t first_node_;
  Precision precision_;
  Device& device_;
  Transfers& transfers_;
  std::unique_ptr<Event> start_;
  std::unique_ptr<Event> end_;
  Memory memory_;
  Schedule schedule_;
  std::unique_ptr<Recording> recording_;
};

}  // namespace

std::vector<TunableLayer> tunable_layers(const Plan& plan, const Target& target, Device& device,
                                         Transfers& transfers) {
  std::vector<TunableLayer> layers;
  for (const auto& entry : plan.layers) {
    std::vector<std::string> kernels = entry.second.kernels;
    const auto chosen = std::ranges::find(kernels, entry.second.chosen);
    std::rotate(kernels.begin(), chosen, chosen + 1);
    const auto make_trial = [&, kernels](size_t kernel) -> std::unique_ptr<KernelTrial> {
      const auto& [name, layer] = entry;
      Target forced = target;
      forced.kernels = {{name, kernels[kernel]}};
      // Outside the try, because a lack of memory says nothing about the kernel.
      auto trial = std::make_unique<CudaTrial>(layer_alone(plan.graph, layer), layer.nodes.size(), forced,
                                               device, transfers);
      try {
        trial->warm_up(forced);
        return trial;
      } catch (const RunError&) {
        device.finish(Stream::kCompute);  // a fault of the device shows again here
        return nullptr;
      }
    };
    layers.push_back({.name = entry.first, .key = entry.first, .kernels = kernels, .make_trial = make_trial});
  }
  return layers;
}

}  // namespace cnnbench::engines::cuda
