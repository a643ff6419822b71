#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engines/cuda/lowering/ops.h"
#include "engines/cuda/pass_names.h"

namespace cnnbench::engines::cuda {
namespace {

using ReluMask = BatchNormGradient::ReluMask;

// Gamma, beta, mean and variance are the four inputs from `first` on.
NormFactors factors_from(const Site& site, size_t first, float epsilon) {
  return {.gamma = site.in_floats(first),
          .beta = site.in_floats(first + 1),
          .mean = site.in_floats(first + 2),
          .variance = site.in_floats(first + 3),
          .epsilon = epsilon};
}

std::optional<size_t> gradient_node_of(const Site& site) {
  const std::vector<Node>& nodes = site.graph().nodes();
  for (const size_t reader : site.lowering().uses.readers(site.node().outputs[1])) {
    if (reader < nodes.size() && nodes[reader].is<BatchNormGradient>()) {
      return reader;
    }
  }
  return std::nullopt;
}

// cuDNN's backward call undoes just what its forward call has fused, so the two nodes have to match.
std::optional<NormProblem::Fused> common_fusion(const Node& norm, const Node& gradient) {
  const Epilogue& epilogue = norm.epilogue;
  const ReluMask mask = std::get<BatchNormGradient>(gradient.op).mask;
  if (!gradient.epilogue.empty() || std::isfinite(epilogue.relu().value_or(Relu{}).cap)) {
    return std::nullopt;
  }
  if (epilogue.empty() && mask == ReluMask::kNone) {
    return NormProblem::Fused::kNothing;
  }
  if (epilogue.relu() && !epilogue.addend && mask == ReluMask::kRecomputed) {
    return NormProblem::Fused::kRelu;
  }
  if (epilogue.relu() && epilogue.addend && mask == ReluMask::kGiven &&
      gradient.inputs[6] == norm.outputs[0]) {
    return NormProblem::Fused::kAddAndRelu;
  }
  return std::nullopt;
}

bool has_dense_16_bit_activations(const Graph& graph, const Node& node) {
  const auto suits = [&](Value value) {
    return graph.shape(value).rank() == 1 || (graph.is_16_bit(value) && !graph.storage(value).whole);
  };
  return std::ranges::all_of(node.reads(), suits) && std::ranges::all_of(node.outputs, suits);
}

// Of the forward call, if cuDNN's fast kernels cover the norm and its gradient.
std::optional<NormProblem> cudnn_problem(const BatchNorm& op, const Site& site, const Node& gradient) {
  const Shape& shape = site.input_shape(0);
  const std::optional<NormProblem::Fused> fused = common_fusion(site.node(), gradient);
  if (!site.target().runs(kCudnnNorm) || site.target().precision != Precision::kFp16 || !fused ||
      is_deferred_norm(site) || has_deferred_addend(site) || shape.rank() != 4 || shape.channels() % 8 != 0 ||
      shape.rows() == 1 || shape.elements() > site.target().device.most_conv_elements ||
      std::get<BatchNormGradient>(gradient.op).epsilon != op.epsilon ||
      !has_dense_16_bit_activations(site.graph(), site.node()) ||
      !has_dense_16_bit_activations(site.graph(), gradient)) {
    return std::nullopt;
  }
  return NormProblem{.fused = *fused,
                     .batch = to_int(shape[0]),
                     .image = {to_int(shape[1]), to_int(shape[2]), to_int(shape[3])},
                     .epsilon = op.epsilon};
}

// Returns whether cuDNN takes the norm, and later its gradient.
bool lower_to_cudnn(const BatchNorm& op, Site& site) {
  const std::optional<size_t> gradient = gradient_node_of(site);
  const auto forward = gradient ? cudnn_problem(op, site, site.graph().nodes()[*gradient]) : std::nullopt;
  if (!forward) {
    return false;
  }
  NormProblem backward = *forward;
  backward.backward = true;
  const std::vector<Algorithm> there = site.target().algorithms(*forward);
  const std::vector<Algorithm> back = site.target().algorithms(backward);
  if (there.empty() || back.empty()) {
    return false;
  }
  // cuDNN may still refuse when it is called, so it has to win a trial first.
  const std::vector<Candidate> candidates = {{"own"}, {"cudnn", there[0]}};
  if (const Candidate chosen = site.choose(describe(*forward), candidates, gradient);
      chosen.library == "own") {
    return false;
  }

  const int channels = forward->image.channels;
  NormCall call{{.algorithm = there[0], .workspace = site.scratch(there[0].workspace_bytes)}, *forward};
  call.x = site.in(0).data;
  call.gamma = site.in_floats(1);
  call.beta = site.in_floats(2);
  call.addend = site.addend().data;
  call.y = site.out().data;
  call.mean = site.out_floats(1);
  call.inverse_deviation = reinterpret_cast<float*>(site.lasting(4 * channels));
  call.reserve = site.lasting(there[0].reserve_bytes);
  site.add(call);
  site.launch(RecoverVariance{{}, channels, call.inverse_deviation, op.epsilon, site.out_floats(2)},
              channels);

  call.problem = backward;
  call.algorithm.workspace_bytes = back[0].workspace_bytes;
  call.addend = nullptr;
  site.lowering().norm_gradients[*gradient] = call;
  if (backward.fused == NormProblem::Fused::kRelu) {
    site.lowering().extra_reads.emplace_back(*gradient, site.node().outputs[0]);
  }
  return true;
}

void finish_cudnn_gradient(NormCall call, Site& site) {
  call.workspace = site.scratch(call.algorithm.workspace_bytes);
  call.dy = site.in(0).data;
  call.dx = site.out().data;
  call.dgamma = site.out_floats(1);
  call.dbeta = site.out_floats(2);
  if (call.problem.fused == NormProblem::Fused::kAddAndRelu) {
    call.daddend = site.out(3).data;
  } else if (call.problem.fused == NormProblem::Fused::kNothing) {
    call.y = nullptr;  // its memory may be in other use by now
  }
  site.add(call);
}

MovingStatistics moving_statistics(const Node& update, const Site& site) {
  const auto& op = std::get<UpdateMovingStatistics>(update.op);
  return {.mean = site.floats(update.inputs[0]),
          .variance = site.floats(update.inputs[1]),
          .rate = 1 - op.decay,
          .variance_factor = static_cast<float>(op.variance_factor())};
}

// Those that the next node would move towards this norm's, which spares it a launch.
MovingStatistics take_moving_statistics(Site& site) {
  const size_t next = site.index() + 1;
  const std::vector<Node>& nodes = site.graph().nodes();
  if (next == nodes.size() || !nodes[next].is<UpdateMovingStatistics>() ||
      !std::ranges::equal(std::span(nodes[next].inputs).last(2), std::span(site.node().outputs).last(2))) {
    return {};
  }
  site.lowering().done_early.insert(next);
  return moving_statistics(nodes[next], site);
}

}  // namespace

void lower(const BatchNorm& op, Site& site) {
  if (lower_to_cudnn(op, site)) {
    return;
  }
  const Shape& shape = site.input_shape(0);
  SumMoments moments;
  moments.x = site.in(0);
  moments.centred = true;
  FinishSums statistics = site.sum(moments, shape, {moments.x}, 2);
  statistics.goal = FinishSums::Goal::kStatistics;
  statistics.factor = 1 / static_cast<float>(shape.rows());
  statistics.x = moments.x;
  statistics.first = site.out_floats(1);
  statistics.second = site.out_floats(2);
  statistics.moving = take_moving_statistics(site);
  site.finish(statistics);

  Affine kernel;
  kernel.x = moments.x;
  kernel.norm = {site.in_floats(1), site.in_floats(2), statistics.first, statistics.second, op.epsilon};
  launch_with_epilogue(kernel, site);
}

void lower(const Normalize& op, Site& site) {
  Affine kernel;
  kernel.x = site.in(0);
  kernel.norm = factors_from(site, 1, op.epsilon);
  launch_with_epilogue(kernel, site);
}

void lower(const BatchNormGradient& op, Site& site) {
  const std::map<size_t, NormCall>& taken = site.lowering().norm_gradients;
  if (const auto found = taken.find(site.index()); found != taken.end()) {
    finish_cudnn_gradient(found->second, site);
    return;
  }
  const Shape& shape = site.input_shape(0);
  const bool given = op.mask == ReluMask::kGiven;
  SumNormGradients sums;
  sums.dy = site.in(0);
  sums.x = site.in(1);
  sums.norm = factors_from(site, 2, op.epsilon);
  sums.recomputes_relu = op.mask == ReluMask::kRecomputed;
  sums.relu.cap = op.relu.cap;
  if (given) {
    sums.masked_dy = site.out(3);
    sums.relu = relu_record(op.relu, site.node().inputs[6], {sums.dy, sums.x, sums.masked_dy}, site);
  }
  FinishSums total = site.sum(sums, shape, {sums.dy, sums.x, sums.relu.output, sums.masked_dy}, 2);
  total.goal = FinishSums::Goal::kNormGradients;
  total.norm = sums.norm;
  total.first = site.out_floats(2);
  total.second = site.out_floats(1);
  site.finish(total);

  NormInputGradient kernel;
  kernel.dy = given ? sums.masked_dy : sums.dy;
  kernel.x = sums.x;
  kernel.addend = site.addend();
  kernel.dx = site.out();
  kernel.norm = sums.norm;
  kernel.dgamma = total.second;
  kernel.dbeta = total.first;
  kernel.recomputes_relu = sums.recomputes_relu;
  kernel.cap = op.relu.cap;
  site.may_overwrite(given ? 3 : 0, site.node().inputs[0]);
  site.may_overwrite(0, site.node().inputs[1]);
  site.may_overwrite(0, site.node().epilogue.addend);
  site.sweep(kernel, shape, {kernel.dy, kernel.x, kernel.addend, kernel.dx});
}

void lower(const UpdateMovingStatistics& /*op*/, Site& site) {
  MoveStatistics kernel;
  kernel.channels = to_int(site.input_shape(0).channels());
  kernel.moving = moving_statistics(site.node(), site);
  kernel.mean = site.in_floats(2);
  kernel.variance = site.in_floats(3);
  site.launch(kernel, kernel.channels);
}

}  // namespace cnnbench::engines::cuda
