#include <algorithm>
#include <cmath>
#include <span>

#include "engines/reference/ops.h"

namespace cnnbench::reference {
namespace {

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

std::span<const float> logits_of(const Call& call, int64_t example) {
  const int64_t classes = call.shape(0)[1];
  return {call.in(0) + example * classes, static_cast<size_t>(classes)};
}

}  // namespace

void run(const SoftmaxCrossEntropy& /*op*/, const Call& call) {
  const int64_t examples = call.shape(0)[0];
  double sum = 0;
  for (int64_t example = 0; example < examples; ++example) {
    const std::span<const float> logits = logits_of(call, example);
    sum += log_sum_exp(logits) - logits[call.in<int32_t>(1)[example]];
  }
  *call.out(0) = static_cast<float>(sum / static_cast<double>(examples));
}

void run(const SoftmaxCrossEntropyGradient& /*op*/, const Call& call) {
  const int64_t examples = call.shape(0)[0];
  const int64_t classes = call.shape(0)[1];
  const double weight = *call.in(2) / static_cast<double>(examples);
  for (int64_t example = 0; example < examples; ++example) {
    const std::span<const float> logits = logits_of(call, example);
    const double normalizer = log_sum_exp(logits);
    for (int64_t c = 0; c < classes; ++c) {
      const double truth = c == call.in<int32_t>(1)[example] ? 1 : 0;
      call.out(0)[example * classes + c] =
          static_cast<float>(weight * (std::exp(logits[c] - normalizer) - truth));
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

}  // namespace cnnbench::reference
