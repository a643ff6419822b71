#pragma once

#include "engines/cuda/kernels/elementwise.h"

// The summing kernels go up the rows and the others down, so that each starts with what the one before it has
// left in the L2 cache.

namespace cnnbench::engines::cuda {

// The sums of x and of its squares. If `centred`, x is first taken from its first row: otherwise the variance
// of a channel far from zero would be lost to rounding.
struct SumMoments : SummingKernel {
  Rows x;
  bool centred = false;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (thread.phase == 1) {
      add_shared<Pack>(thread, 0, 2, 2);
      return;
    }
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    const auto first_row = Pack::load(x, 0, channel);
    const auto centre = each_lane<Pack>([&](int i) { return centred ? Pack::lane(first_row, i) : 0; });
    typename Pack::Floats sums = {};
    typename Pack::Floats squares = {};
    sweep.stream_rows<8>(
        thread, [&](int64_t row) { return Pack::load(x, sweep.rows - 1 - row, channel); },
        [&](int64_t /*row*/, const typename Pack::Raw& in) {
          for_lanes<Pack>([&](int i) {
            const float value = Pack::lane(in, i) - centre.lane[i];
            sums.lane[i] += value;
            squares.lane[i] += value * value;
          });
        });
    share<Pack>(thread, 0, sums);
    share<Pack>(thread, 1, squares);
  }
};

// The sums of dy and of dy * (x - mean). A ReLU after the norm is known by its record, or else from x.
struct SumNormGradients : SummingKernel {
  Rows dy;
  Rows x;
  ReluRecord relu;
  Rows masked_dy;  // written if the record has an output
  NormFactors norm;
  bool recomputes_relu = false;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (thread.phase == 1) {
      add_shared<Pack>(thread, 0, 2, 2);
      return;
    }
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    const auto scale = norm.scale<Pack>(channel);
    const auto shift = norm.shift<Pack>(channel, scale);
    const auto mean = load_channels<Pack>(norm.mean, channel);
    const bool given = relu.output.data != nullptr;
    typename Pack::Floats sums = {};
    typename Pack::Floats products = {};
    sweep.stream_rows<3>(
        thread,
        [&](int64_t turn) {
          const int64_t row = sweep.rows - 1 - turn;
          return Loaded<Pack>{Pack::load(dy, row, channel), Pack::load(x, row, channel),
                              relu.load<Pack>(sweep, row, channel)};
        },
        [&](int64_t turn, const Loaded<Pack>& in) {
          typename Pack::Floats masked;
          for_lanes<Pack>([&](int i) {
            const float input = Pack::lane(in.second, i);
            const float output = fmaf(input, scale.lane[i], shift.lane[i]);
            const bool passes =
                given ? relu.passed<Pack>(in.third, i) : !recomputes_relu || passes_relu(output, relu.cap);
            masked.lane[i] = passes ? Pack::lane(in.first, i) : 0;
            sums.lane[i] += masked.lane[i];
            products.lane[i] += masked.lane[i] * (input - mean.lane[i]);
          });
          if (given) {
            Pack::store(masked_dy, sweep.rows - 1 - turn, channel, masked);
          }
        });
    share<Pack>(thread, 0, sums);
    share<Pack>(thread, 1, products);
  }
};

// dx, once the gradients of gamma and beta are known.
struct NormInputGradient : SweepKernel {
  static constexpr int kBlocksPerProcessor = 2;
  Rows dy;
  Rows x;
  Rows addend;
  Rows dx;
  NormFactors norm;
  const float* dgamma = nullptr;
  const float* dbeta = nullptr;
  bool recomputes_relu = false;
  float cap = INFINITY;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    const auto scale = norm.scale<Pack>(channel);
    const auto shift = norm.shift<Pack>(channel, scale);
    const auto mean = load_channels<Pack>(norm.mean, channel);
    const auto variance = load_channels<Pack>(norm.variance, channel);
    auto slope = load_channels<Pack>(dgamma, channel);
    auto offset = load_channels<Pack>(dbeta, channel);
    const float per_row = 1 / static_cast<float>(sweep.rows);
    for_lanes<Pack>([&](int i) {
      slope.lane[i] *= -scale.lane[i] * per_row / sqrtf(variance.lane[i] + norm.epsilon);
      offset.lane[i] = -scale.lane[i] * per_row * offset.lane[i] - slope.lane[i] * mean.lane[i];
    });
    sweep.stream_rows<3>(
        thread,
        [&](int64_t row) {
          return Loaded<Pack>{Pack::load(dy, row, channel), Pack::load(x, row, channel),
                              load_if_present<Pack>(addend, row, channel)};
        },
        [&](int64_t row, const Loaded<Pack>& in) {
          Pack::store(dx, row, channel, each_lane<Pack>([&](int i) {
                        const float input = Pack::lane(in.second, i);
                        const bool passes =
                            !recomputes_relu || passes_relu(fmaf(input, scale.lane[i], shift.lane[i]), cap);
                        return (passes ? Pack::lane(in.first, i) : 0) * scale.lane[i] +
                               fmaf(input, slope.lane[i], offset.lane[i]) + Pack::lane(in.third, i);
                      }));
        });
  }
};

struct MovingStatistics {
  float* mean = nullptr;
  float* variance = nullptr;
  float rate = 0;  // 1 - decay
  float variance_factor = 1;

  CNNBENCH_DEVICE void move(int64_t channel, float batch_mean, float batch_variance) const {
    mean[channel] += rate * (batch_mean - mean[channel]);
    variance[channel] += rate * (batch_variance * variance_factor - variance[channel]);
  }
};

// Adds up partial sums, [parts, sums, channels], and makes of them what `goal` says.
struct FinishSums : KernelDefaults {
  enum class Goal : uint8_t {
    kScaledSum,     // first = factor * the first sum
    kStatistics,    // first = mean, second = variance, of SumMoments centred on x; factor is 1 / rows
    kNormGradients  // first = dbeta, second = dgamma
  };
  static constexpr int kPhases = 2;
  static constexpr int kSharedFloats = 2 * kBlockThreads;
  static constexpr int kChannelsPerBlock = 8;
  static constexpr int kReaders = kBlockThreads / kChannelsPerBlock;

  Goal goal = Goal::kScaledSum;
  const float* partial_sums = nullptr;
  int parts = 0;
  int sums = 1;
  int channels = 0;
  float factor = 1;
  Rows x;
  NormFactors norm;
  float* first = nullptr;
  float* second = nullptr;
  MovingStatistics moving;  // may be absent

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = thread.block * kChannelsPerBlock + thread.index % kChannelsPerBlock;
    if (channel >= channels) {
      return;
    }
    float one = 0;
    float other = 0;
    if (thread.phase == 0) {
      for (int64_t part = thread.index / kChannelsPerBlock; part < parts; part += kReaders) {
        one += partial_sums[part * sums * channels + channel];
        other += partial_sums[(part * sums + sums - 1) * channels + channel];
      }
      thread.shared[thread.index] = one;
      thread.shared[kBlockThreads + thread.index] = other;
    } else if (thread.index < kChannelsPerBlock) {
      for (int index = thread.index; index < kBlockThreads; index += kChannelsPerBlock) {
        one += thread.shared[index];
        other += thread.shared[kBlockThreads + index];
      }
      finish(channel, one * factor, other * factor);
    }
  }

  CNNBENCH_DEVICE void finish(int channel, float one, float other) const {
    first[channel] = goal == Goal::kStatistics ? x.get(0, channel) + one : one;
    if (goal == Goal::kStatistics) {
      const float variance = other - one * one;
      second[channel] = variance < 0 ? 0 : variance;
      if (moving.mean != nullptr) {
        moving.move(channel, first[channel], second[channel]);
      }
    } else if (goal == Goal::kNormGradients) {
      second[channel] = other / sqrtf(norm.variance[channel] + norm.epsilon);
    }
  }
};

struct MoveStatistics : KernelDefaults {
  int channels = 0;
  MovingStatistics moving;
  const float* mean = nullptr;
  const float* variance = nullptr;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (const int64_t channel = thread.number(); channel < channels) {
      moving.move(channel, mean[channel], variance[channel]);
    }
  }
};

// cuDNN saves 1 / sqrt(variance + epsilon), where the graph has the variance.
struct RecoverVariance : KernelDefaults {
  int channels = 0;
  const float* inverse_deviation = nullptr;
  float epsilon = 0;
  float* variance = nullptr;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (const int64_t channel = thread.number(); channel < channels) {
      const float value = 1 / (inverse_deviation[channel] * inverse_deviation[channel]) - epsilon;
      variance[channel] = value < 0 ? 0 : value;
    }
  }
};

}  // namespace cnnbench::engines::cuda
