#include "engines/cuda/lowering/ops.h"

namespace cnnbench::engines::cuda {
namespace {

template <typename Kernel>
void launch_over_pieces(Kernel kernel, const std::vector<Piece>& pieces, Site& site) {
  const int64_t blocks = std::ssize(pieces);
  kernel.pieces = reinterpret_cast<const Piece*>(site.constant(std::as_bytes(std::span(pieces))));
  site.add(Launch{.kernel = kernel, .blocks = blocks});
}

void finish_scalar(const float* partial_sums, int64_t parts, float factor, Site& site) {
  FinishSums total;
  total.partial_sums = partial_sums;
  total.parts = to_int(parts);
  total.channels = 1;
  total.factor = factor;
  total.first = site.out_floats(0);
  site.finish(total);
}

void sum_squares_of_inputs(float weight, float factor, Site& site) {
  std::vector<Piece> pieces;
  for (const Value input : site.node().inputs) {
    add_pieces(pieces, {.values = site.floats(input)}, site.graph().shape(input).elements());
  }
  const int64_t parts = std::ssize(pieces);
  SumSquares kernel;
  kernel.weight = weight;
  kernel.partial_sums = site.scratch_floats(parts);
  if (parts > 0) {
    launch_over_pieces(kernel, pieces, site);
  }
  finish_scalar(kernel.partial_sums, parts, factor, site);
}

// The node is the loss, or with a third input its gradient.
template <typename Kernel>
void launch_cross_entropy(float smoothing, int64_t rows_per_block, Site& site) {
  Kernel kernel;
  kernel.logits = site.in(0);
  kernel.labels = reinterpret_cast<const int32_t*>(site.in(1).data);
  kernel.rows = to_int(site.input_shape(0).rows());
  kernel.classes = to_int(site.input_shape(0).channels());
  kernel.smoothing = smoothing;
  const int64_t blocks = divide_up(int64_t{kernel.rows}, rows_per_block);
  const bool is_gradient = site.node().inputs.size() > 2;
  if (is_gradient) {
    kernel.dloss = site.in_floats(2);
    kernel.dlogits = site.out();
  } else {
    kernel.losses = site.scratch_floats(blocks);
  }
  site.add(Launch{.kernel = kernel, .blocks = blocks});
  if (!is_gradient) {
    finish_scalar(kernel.losses, blocks, 1 / static_cast<float>(kernel.rows), site);
  }
}

void lower_cross_entropy(float smoothing, Site& site) {
  if (site.input_shape(0).rank() > 2) {
    launch_cross_entropy<PixelCrossEntropy>(smoothing, kBlockThreads, site);
  } else {
    launch_cross_entropy<CrossEntropy>(smoothing, 1, site);
  }
}

// Whether one launch can do both. It could not if they shared a variable, which no step graph has.
bool update_alike(const Node& one, const Node& other) {
  if (!one.is<Update>() || !other.is<Update>()) {
    return false;
  }
  const auto shared = [](const Node& node) {
    const Optimizer& rule = std::get<Update>(node.op).optimizer;
    return std::tuple(rule.kind, rule.momentum, rule.square_decay, rule.epsilon, rule.clip, node.inputs[2],
                      node.inputs[3], node.phase);
  };
  return shared(one) == shared(other);
}

// The nodes from the site's on that are `alike`, or none if an earlier site has taken them.
std::span<const Node> run_of_nodes(const Site& site, bool (*alike)(const Node&, const Node&)) {
  const std::vector<Node>& nodes = site.graph().nodes();
  size_t end = site.index();
  if (end == 0 || !alike(nodes[end - 1], site.node())) {
    while (end < nodes.size() && alike(nodes[end], site.node())) {
      ++end;
    }
  }
  return std::span(nodes).subspan(site.index(), end - site.index());
}

UpdateWeights::Rule rule_of(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::kMomentum:
      return UpdateWeights::Rule::kMomentum;
    case OptimizerKind::kRmsProp:
      return UpdateWeights::Rule::kRmsProp;
    case OptimizerKind::kAdam:
      return UpdateWeights::Rule::kAdam;
    case OptimizerKind::kAdamW:
      return UpdateWeights::Rule::kAdamW;
    case OptimizerKind::kSgd:
      break;
  }
  return UpdateWeights::Rule::kSgd;
}

}  // namespace

void lower(const Update& op, Site& site) {
  const Precision short_type =
      site.target().precision == Precision::kFp16 ? Precision::kFp16 : Precision::kBf16;
  std::vector<Piece> pieces;
  for (const Node& node : run_of_nodes(site, update_alike)) {
    const Optimizer& own = std::get<Update>(node.op).optimizer;
    Piece whole{.values = site.floats(node.inputs[0]),
                .gradients = site.floats(node.inputs[1]),
                .weight_decay = own.weight_decay,
                .decoupled_decay = own.decoupled_decay,
                .rounding = own.bf16_weights ? short_type : Precision::kFp32};
    for (size_t input = 4; input < node.inputs.size(); ++input) {
      whole.slots[input - 4] = site.floats(node.inputs[input]);
    }
    add_pieces(pieces, whole, site.graph().shape(node.inputs[0]).elements());
  }
  if (pieces.empty()) {
    return;
  }
  const Optimizer& optimizer = op.optimizer;
  UpdateWeights kernel;
  kernel.rule = rule_of(optimizer.kind);
  kernel.rate = site.in_floats(2);
  kernel.divisor = site.in_floats(3);
  kernel.momentum = optimizer.momentum;
  kernel.square_decay = optimizer.square_decay;
  kernel.epsilon = optimizer.epsilon;
  kernel.clip = optimizer.clip.value_or(INFINITY);
  launch_over_pieces(kernel, pieces, site);
}

void lower(const Accumulate& /*op*/, Site& site) {
  std::vector<Piece> pieces;
  add_pieces(pieces, {.values = site.in_floats(0), .gradients = site.in_floats(1)},
             site.input_shape(0).elements());
  AddGradients kernel;
  kernel.keep = site.in_floats(2);
  launch_over_pieces(kernel, pieces, site);
}

void lower(const AdamRate& op, Site& site) {
  CorrectAdamRate kernel;
  kernel.rate = site.in_floats(0);
  kernel.beta1_power = site.in_floats(1);
  kernel.beta2_power = site.in_floats(2);
  kernel.beta1 = op.beta1;
  kernel.beta2 = op.beta2;
  kernel.for_adamw = op.for_adamw;
  kernel.corrected = site.out_floats(0);
  site.launch(kernel, 1);
}

void lower(const CheckFinite& /*op*/, Site& site) { sum_squares_of_inputs(0, 1, site); }

void lower(const L2Penalty& op, Site& site) { sum_squares_of_inputs(1, op.weight_decay / 2, site); }

void lower(const SoftmaxCrossEntropy& op, Site& site) { lower_cross_entropy(op.smoothing, site); }

void lower(const SoftmaxCrossEntropyGradient& op, Site& site) { lower_cross_entropy(op.smoothing, site); }

}  // namespace cnnbench::engines::cuda
