#include <cmath>

#include "engines/reference/ops.h"

namespace cnnbench::reference {
namespace {

// The norm of one channel.
struct Norm {
  double gamma;
  double beta;
  double mean;
  double deviation;

  double standardized(double x) const { return (x - mean) / deviation; }
  double output(double x) const { return gamma * standardized(x) + beta; }
};

// Gamma, beta, mean and variance are the four inputs from `first` on.
Norm norm_of(const Call& call, size_t first, int64_t channel, double epsilon) {
  return {.gamma = call.in(first)[channel],
          .beta = call.in(first + 1)[channel],
          .mean = call.in(first + 2)[channel],
          .deviation = std::sqrt(call.in(first + 3)[channel] + epsilon)};
}

// Calls visit(index) for each element of one channel.
template <typename Visit>
void for_each_in_channel(const Shape& shape, int64_t channel, const Visit& visit) {
  for (int64_t i = channel, elements = shape.elements(); i < elements; i += shape.channels()) {
    visit(i);
  }
}

template <typename Term>
double channel_mean(const Shape& shape, int64_t channel, const Term& term) {
  double sum = 0;
  for_each_in_channel(shape, channel, [&](int64_t i) { sum += term(i); });
  return sum / static_cast<double>(shape.rows());
}

void normalize_channel(const Call& call, int64_t channel, const Norm& norm) {
  for_each_in_channel(call.shape(0), channel,
                      [&](int64_t i) { call.out(0)[i] = static_cast<float>(norm.output(call.in(0)[i])); });
}

}  // namespace

void run(const BatchNorm& op, const Call& call) {
  const Shape& shape = call.shape(0);
  const float* x = call.in(0);
  for (int64_t c = 0; c < shape.channels(); ++c) {
    const double mean = channel_mean(shape, c, [&](int64_t i) { return x[i]; });
    const double variance = channel_mean(shape, c, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    call.out(1)[c] = static_cast<float>(mean);
    call.out(2)[c] = static_cast<float>(variance);
    const double deviation = std::sqrt(variance + op.epsilon);
    normalize_channel(call, c,
                      {.gamma = call.in(1)[c], .beta = call.in(2)[c], .mean = mean, .deviation = deviation});
  }
}

void run(const Normalize& op, const Call& call) {
  for (int64_t c = 0; c < call.shape(0).channels(); ++c) {
    normalize_channel(call, c, norm_of(call, 1, c, op.epsilon));
  }
}

void run(const NormalizeFactors& op, const Call& call) {
  for (int64_t c = 0; c < call.shape(0).channels(); ++c) {
    const Norm norm = norm_of(call, 0, c, op.epsilon);
    call.out(0)[c] = static_cast<float>(norm.gamma / norm.deviation);
    call.out(1)[c] = static_cast<float>(norm.output(0));
  }
}

void run(const BatchNormGradient& op, const Call& call) {
  using ReluMask = BatchNormGradient::ReluMask;
  const Shape& shape = call.shape(0);
  const auto rows = static_cast<double>(shape.rows());
  const float* x = call.in(1);
  for (int64_t c = 0; c < shape.channels(); ++c) {
    const Norm norm = norm_of(call, 2, c, op.epsilon);
    const auto dy = [&](int64_t i) {
      const bool passes =
          op.mask == ReluMask::kNone ||
          passes_gradient(op.relu, op.mask == ReluMask::kGiven ? call.in(6)[i] : norm.output(x[i]));
      return passes ? call.in(0)[i] : 0;
    };
    const double mean_dy = channel_mean(shape, c, dy);
    const double correlation =
        channel_mean(shape, c, [&](int64_t i) { return dy(i) * norm.standardized(x[i]); });
    call.out(1)[c] = static_cast<float>(correlation * rows);
    call.out(2)[c] = static_cast<float>(mean_dy * rows);
    for_each_in_channel(shape, c, [&](int64_t i) {
      const double centred = dy(i) - mean_dy - norm.standardized(x[i]) * correlation;
      call.out(0)[i] = static_cast<float>(norm.gamma / norm.deviation * centred);
      if (op.mask == ReluMask::kGiven) {
        call.out(3)[i] = dy(i);
      }
    });
  }
}

void run(const UpdateMovingStatistics& op, const Call& call) {
  const auto blend = [&](float& moving, double batch) {
    moving = static_cast<float>(op.decay * double{moving} + (1.0 - op.decay) * batch);
  };
  for (int64_t c = 0; c < call.shape(0).channels(); ++c) {
    blend(call.variable(0)[c], call.in(2)[c]);
    blend(call.variable(1)[c], call.in(3)[c] * op.variance_factor());
  }
}

}  // namespace cnnbench::reference
