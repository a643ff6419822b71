#include <algorithm>
#include <cmath>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::engines::reference {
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

// The elements of a tensor that are in the window of element `index`, which is also those in whose windows it
// is.
Range neighbours(const LocalResponseNorm& norm, int64_t channels, int64_t index) {
  const int64_t row = index - index % channels;
  return {.begin = std::max(row, index - norm.radius),
          .end = std::min(row + channels, index + norm.radius + 1)};
}

double divisor_base(const LocalResponseNorm& norm, const float* x, Range window) {
  double squares = 0;
  for (int64_t i = window.begin; i < window.end; ++i) {
    squares += double{x[i]} * x[i];
  }
  return 1 + norm.alpha * squares;
}

// Calls visit(input element, output element, share) for each term of each mean.
template <typename Visit>
void for_each_share(const Window& window, const Shape& y, const Visit& visit) {
  const int64_t channels = y.channels();
  for (int64_t i = 0, elements = y.elements(); i < elements; ++i) {
    double cells = 0;
    for_each_tap(window, i / channels, [&](int64_t /*tap*/, int64_t /*source*/) { ++cells; });
    for_each_tap(window, i / channels, [&](int64_t /*tap*/, int64_t source) {
      visit(source * channels + i % channels, i, 1 / cells);
    });
  }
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
    const auto dy = [&](int64_t i) -> double {
      if (op.function) {
        const Formula through{.kind = Formula::Kind::kGradient, .function = *op.function};
        return through.operator()<double>(call.in(0)[i], norm.output(x[i]));
      }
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
      if (call.outputs.size() > 3) {
        call.out(3)[i] = static_cast<float>(dy(i));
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

void run(const Concat& /*op*/, const Call& call) {
  float* y = call.out(0);
  for (int64_t row = 0, rows = call.shape(0).rows(); row < rows; ++row) {
    for (size_t input = 0; input < call.inputs.size(); ++input) {
      const int64_t channels = call.shape(input).channels();
      y = std::copy_n(call.in(input) + row * channels, channels, y);
    }
  }
}

void run(const SliceChannels& op, const Call& call) {
  float* y = call.out(0);
  for (int64_t row = 0, rows = call.shape(0).rows(); row < rows; ++row) {
    y = std::copy_n(call.in(0) + row * call.shape(0).channels() + op.channels.begin, op.channels.size(), y);
  }
}

void run(const LocalResponseNorm& op, const Call& call) {
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    const double base = divisor_base(op, call.in(0), neighbours(op, call.shape(0).channels(), i));
    call.out(0)[i] = static_cast<float>(call.in(0)[i] * std::pow(base, -0.75));
  }
}

void run(const LocalResponseNormGradient& op, const Call& call) {
  const float* x = call.in(1);
  std::vector<double> dx(call.shape(0).elements());
  for (int64_t i = 0; i < std::ssize(dx); ++i) {
    const Range window = neighbours(op.norm, call.shape(0).channels(), i);
    const double base = divisor_base(op.norm, x, window);
    const double dy = call.in(0)[i];
    dx[i] += dy * std::pow(base, -0.75);
    for (int64_t j = window.begin; j < window.end; ++j) {
      dx[j] += dy * x[i] * -0.75 * std::pow(base, -1.75) * op.norm.alpha * 2 * x[j];
    }
  }
  std::ranges::copy(dx, call.out(0));
}

void run(const AveragePool& op, const Call& call) {
  std::vector<double> sums(call.output_shapes[0].elements());
  for_each_share(op.window, call.output_shapes[0],
                 [&](int64_t x, int64_t y, double share) { sums[y] += share * call.in(0)[x]; });
  std::ranges::copy(sums, call.out(0));
}

void run(const AveragePoolGradient& op, const Call& call) {
  std::vector<double> sums(call.output_shapes[0].elements());
  for_each_share(op.window, call.shape(0),
                 [&](int64_t x, int64_t y, double share) { sums[x] += share * call.in(0)[y]; });
  std::ranges::copy(sums, call.out(0));
}

void run(const MaxPool& op, const Call& call) {
  const Shape& y = call.output_shapes[0];
  const int64_t channels = y.channels();
  for (int64_t i = 0, elements = y.elements(); i < elements; ++i) {
    bool first = true;
    for_each_tap(op.window, i / channels, [&](int64_t tap, int64_t source) {
      const float x = call.in(0)[source * channels + i % channels];
      if (first || x > call.out(0)[i] || std::isnan(x)) {
        call.out(0)[i] = x;
        call.out<uint8_t>(1)[i] = static_cast<uint8_t>(tap);
      }
      first = false;
    });
  }
}

void run(const MaxPoolGradient& op, const Call& call) {
  const int64_t channels = call.shape(0).channels();
  std::vector<double> sums(call.output_shapes[0].elements());
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    for_each_tap(op.window, i / channels, [&](int64_t tap, int64_t source) {
      if (tap == call.in<uint8_t>(1)[i]) {
        sums[source * channels + i % channels] += call.in(0)[i];
      }
    });
  }
  std::ranges::copy(sums, call.out(0));
}

void run(const SpatialMean& /*op*/, const Call& call) {
  const Shape& x = call.shape(0);
  const int64_t pixels = x[1] * x[2];
  std::vector<double> means(x[0] * x[3]);
  for (int64_t i = 0, elements = x.elements(); i < elements; ++i) {
    means[i / (pixels * x[3]) * x[3] + i % x[3]] += call.in(0)[i] / static_cast<double>(pixels);
  }
  std::ranges::copy(means, call.out(0));
}

void run(const SpatialMeanGradient& op, const Call& call) {
  const Shape& x = op.images;
  const int64_t pixels = x[1] * x[2];
  for (int64_t i = 0, elements = x.elements(); i < elements; ++i) {
    call.out(0)[i] = call.in(0)[i / (pixels * x[3]) * x[3] + i % x[3]] / static_cast<float>(pixels);
  }
}

}  // namespace cnnbench::engines::reference
