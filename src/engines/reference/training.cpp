#include <algorithm>
#include <cmath>
#include <span>

#include "base/floats.h"
#include "engines/reference/ops.h"

namespace cnnbench::engines::reference {
namespace {

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

std::span<const float> logits_of(const Call& call, int64_t row) {
  const int64_t classes = call.shape(0).channels();
  return {call.in(0) + row * classes, static_cast<size_t>(classes)};
}

double target_share(bool is_label, double smoothing, int64_t classes) {
  return (is_label ? 1 - smoothing : 0) + smoothing / static_cast<double>(classes);
}

// Updates the slots of element `i`, and returns what to take from its weight.
double step_for(const Optimizer& optimizer, double gradient, double rate, const Call& call, int64_t i) {
  const auto decay_and_add = [&](size_t slot, double decay, double term) -> double {
    float& state = call.variable(4 + slot)[i];
    return state = static_cast<float>(decay * state + term);
  };
  const double momentum = optimizer.momentum;
  const auto mean_square = [&](size_t slot) {
    return decay_and_add(slot, optimizer.square_decay, (1.0 - optimizer.square_decay) * gradient * gradient);
  };
  switch (optimizer.kind) {
    case OptimizerKind::kMomentum:
      return rate * (gradient + momentum * decay_and_add(0, momentum, gradient));
    case OptimizerKind::kRmsProp:
      return decay_and_add(1, momentum, rate * gradient / std::sqrt(mean_square(0) + optimizer.epsilon));
    case OptimizerKind::kAdam:
      return rate * decay_and_add(0, momentum, (1 - momentum) * gradient) /
             (std::sqrt(mean_square(1)) + optimizer.epsilon);
    case OptimizerKind::kAdamW:
      return double{call.in(2)[AdamRate::kPlainRate]} * optimizer.decoupled_decay * call.in(0)[i] +
             rate * decay_and_add(0, momentum, (1 - momentum) * gradient) /
                 (std::sqrt(mean_square(1)) +
                  double{optimizer.epsilon} * call.in(2)[AdamRate::kEpsilonFactor]);
    case OptimizerKind::kSgd:
      break;
  }
  return rate * gradient;
}

}  // namespace

void run(const SoftmaxCrossEntropy& op, const Call& call) {
  const int64_t rows = call.shape(0).rows();
  const int64_t classes = call.shape(0).channels();
  double sum = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t label = call.in<int32_t>(1)[row];
    const std::span<const float> logits = logits_of(call, row);
    const double normalizer = log_sum_exp(logits);
    for (int64_t c = 0; c < classes && label >= 0; ++c) {
      if (const double share = target_share(c == label, op.smoothing, classes); share != 0) {
        sum += share * (normalizer - logits[c]);
      }
    }
  }
  *call.out(0) = static_cast<float>(sum / static_cast<double>(rows));
}

void run(const SoftmaxCrossEntropyGradient& op, const Call& call) {
  const int64_t rows = call.shape(0).rows();
  const int64_t classes = call.shape(0).channels();
  const double weight = *call.in(2) / static_cast<double>(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t label = call.in<int32_t>(1)[row];
    const std::span<const float> logits = logits_of(call, row);
    const double normalizer = log_sum_exp(logits);
    for (int64_t c = 0; c < classes; ++c) {
      const double error = std::exp(logits[c] - normalizer) - target_share(c == label, op.smoothing, classes);
      call.out(0)[row * classes + c] = label < 0 ? 0 : static_cast<float>(weight * error);
    }
  }
}

void run(const L2Penalty& op, const Call& call) {
  double sum = 0;
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    for (const double weight : std::span(call.in(input), call.shape(input).elements())) {
      sum += weight * weight;
    }
  }
  *call.out(0) = static_cast<float>(op.weight_decay * sum / 2);
}

void run(const Update& op, const Call& call) {
  const Optimizer& optimizer = op.optimizer;
  const double loss_scale = *call.in(3);
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    float& weight = call.variable(0)[i];
    double gradient = call.in(1)[i] / loss_scale + double{optimizer.weight_decay} * weight;
    if (optimizer.clip) {
      gradient = std::clamp<double>(gradient, -*optimizer.clip, *optimizer.clip);
    }
    weight = static_cast<float>(weight - step_for(optimizer, gradient, *call.in(2), call, i));
    weight = optimizer.bf16_weights ? round_to_bf16(weight) : weight;
  }
}

void run(const AdamRate& op, const Call& call) {
  op.advance(*call.in(0), *call.variable(1), *call.variable(2), call.out(0));
}

void run(const Accumulate& /*op*/, const Call& call) {
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    call.variable(0)[i] = call.in(1)[i] + (*call.in(2) != 0 ? call.in(0)[i] : 0);
  }
}

void run(const CheckFinite& /*op*/, const Call& call) {
  *call.out(0) = 0;
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (!std::all_of(call.in(input), call.in(input) + call.shape(input).elements(), is_finite)) {
      *call.out(0) = NAN;
    }
  }
}

}  // namespace cnnbench::engines::reference
