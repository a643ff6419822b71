#include "engines/cpu/overlap.h"

#include <algorithm>

#include "engines/cpu/products/algorithms.h"

namespace cnnbench::cpu {
namespace {

class Neighbours {
 public:
  Neighbours(const Graph& graph, const std::function<Algorithm(const Node&)>& algorithm_of)
      : nodes_(graph.nodes()), algorithm_of_(algorithm_of) {}

  // Whether this 1x1 convolution writes every row of the next node's input, and can sum them as it goes.
  bool sums_for_next(size_t index) const {
    if (index + 1 >= nodes_.size()) {
      return false;
    }
    const Node& conv = nodes_[index];
    const Node& norm = nodes_[index + 1];
    const ConvGeometry* geometry = conv_geometry(conv.op);
    const bool suits = (conv.is<Conv>() && norm.is<BatchNorm>()) ||
                       (conv.is<ConvInputGradient>() && norm.is<BatchNormGradient>() &&
                        geometry->input_shape().rows() == geometry->output_shape().rows());
    return suits && norm.inputs[0] == conv.outputs[0] && algorithm_of_(conv) == Algorithm::kGemm;
  }

  // Whether this norm's gradient is first read by a kernel gradient, `distance` nodes on, that reads it just
  // once.
  bool written_by(size_t index, size_t distance) const {
    if (index + distance >= nodes_.size() || !nodes_[index].is<BatchNormGradient>()) {
      return false;
    }
    const Node& norm = nodes_[index];
    const Node& conv = nodes_[index + distance];
    const auto* op = std::get_if<ConvKernelGradient>(&conv.op);
    return op != nullptr && conv.inputs[1] == norm.outputs[0] && conv.inputs[0] != norm.outputs[0] &&
           (distance == 1 || is_aside(nodes_[index + 1], norm)) && gathers_dy_once(op->geometry) &&
           algorithm_of_(conv) == Algorithm::kGemm;
  }

 private:
  // The recomputation of the kernel gradient's other input may come between.
  static bool is_aside(const Node& node, const Node& norm) {
    const std::vector<Value> reads = norm.reads();
    return node.is<Normalize>() && std::ranges::count(reads, node.inputs[0]) == 0;
  }

  const std::vector<Node>& nodes_;
  const std::function<Algorithm(const Node&)>& algorithm_of_;
};

}  // namespace

Overlap overlap_at(const Graph& graph, size_t index,
                   const std::function<Algorithm(const Node&)>& algorithm_of) {
  const Neighbours neighbours(graph, algorithm_of);
  Overlap overlap{.norm = neighbours.sums_for_next(index) ? 1 : 0,
                  .already_summed = index > 0 && neighbours.sums_for_next(index - 1)};
  for (const size_t distance : {1, 2}) {
    overlap.written_later |= neighbours.written_by(index, distance);
    if (index >= distance && neighbours.written_by(index - distance, distance)) {
      overlap.norm = -static_cast<int>(distance);
    }
  }
  return overlap;
}

}  // namespace cnnbench::cpu
