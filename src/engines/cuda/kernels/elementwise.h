#pragma once

#include "engines/cuda/kernels/noise.h"
#include "engines/cuda/kernels/threads.h"

namespace cnnbench::engines::cuda {

// A batch norm as x * scale + shift. The forward pass and the gradient share this, so that they agree on
// which side of a ReLU an element fell.
struct NormFactors {
  const float* gamma = nullptr;
  const float* beta = nullptr;
  const float* mean = nullptr;
  const float* variance = nullptr;
  float epsilon = 0;

  template <typename Pack>
  CNNBENCH_DEVICE typename Pack::Floats scale(int channel) const {
    const auto gammas = load_channels<Pack>(gamma, channel);
    const auto variances = load_channels<Pack>(variance, channel);
    return each_lane<Pack>([&](int i) { return gammas.lane[i] / sqrtf(variances.lane[i] + epsilon); });
  }
  template <typename Pack>
  CNNBENCH_DEVICE typename Pack::Floats shift(int channel, const typename Pack::Floats& scales) const {
    const auto betas = load_channels<Pack>(beta, channel);
    const auto means = load_channels<Pack>(mean, channel);
    return each_lane<Pack>([&](int i) { return fmaf(-means.lane[i], scales.lane[i], betas.lane[i]); });
  }
};

CNNBENCH_DEVICE bool passes_relu(float y, float cap) { return y > 0 && y < cap; }

// Which elements have passed a ReLU. Its output tells, or else a bit for each, in a byte for each wide pack.
struct ReluRecord {
  Rows output;
  const uint8_t* bits = nullptr;
  float cap = INFINITY;

  template <typename Pack>
  static CNNBENCH_DEVICE int64_t byte_of(const Sweep& sweep, int64_t row, int channel) {
    return row * (sweep.channels / Pack::kLanes) + channel / Pack::kLanes;
  }
  template <typename Pack>
  CNNBENCH_DEVICE typename Pack::Raw load(const Sweep& sweep, int64_t row, int channel) const {
    if constexpr (Pack::kLanes > 1) {
      if (bits != nullptr) {
        return {{bits[byte_of<Pack>(sweep, row, channel)]}};
      }
    }
    return load_if_present<Pack>(output, row, channel);
  }
  template <typename Pack>
  CNNBENCH_DEVICE bool passed(const typename Pack::Raw& loaded, int lane) const {
    if constexpr (Pack::kLanes > 1) {
      if (bits != nullptr) {
        return (loaded.lane[0] >> lane & 1) != 0;
      }
    }
    return passes_relu(Pack::lane(loaded, lane), cap);
  }
};

// Keeps a NaN.
CNNBENCH_DEVICE float clamp(float value, float floor, float cap) {
  return value < floor ? floor : value > cap ? cap : value;
}

// y = clamp(norm(x) + addend_norm(addend)), or with a bias in place of the norm. With none of those it copies
// and converts.
struct Affine : SweepKernel {
  static constexpr int kBlocksPerProcessor = 2;
  Rows x;
  Rows addend;
  Rows y;
  NormFactors norm;
  NormFactors addend_norm;
  const float* bias = nullptr;
  float floor = -INFINITY;
  float cap = INFINITY;
  uint8_t* relu_bits = nullptr;  // for a ReluRecord

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    auto scale = each_lane<Pack>([](int /*lane*/) { return 1.0F; });
    auto addend_scale = scale;
    typename Pack::Floats shift = {};
    if (norm.gamma != nullptr) {
      scale = norm.scale<Pack>(channel);
      shift = norm.shift<Pack>(channel, scale);
    } else if (bias != nullptr) {
      shift = load_channels<Pack>(bias, channel);
    }
    if (addend_norm.gamma != nullptr) {
      addend_scale = addend_norm.scale<Pack>(channel);
      const auto addend_shift = addend_norm.shift<Pack>(channel, addend_scale);
      for_lanes<Pack>([&](int i) { shift.lane[i] += addend_shift.lane[i]; });
    }
    sweep.stream_rows<6>(
        thread,
        [&](int64_t row) {
          return Loaded<Pack>{Pack::load(x, row, channel), load_if_present<Pack>(addend, row, channel)};
        },
        [&](int64_t row, const Loaded<Pack>& in) {
          const auto values = each_lane<Pack>([&](int i) {
            const float own = fmaf(Pack::lane(in.first, i), scale.lane[i], shift.lane[i]);
            return clamp(fmaf(Pack::lane(in.second, i), addend_scale.lane[i], own), floor, cap);
          });
          Pack::store(y, row, channel, values);
          if (relu_bits != nullptr) {
            uint32_t bits = 0;
            for_lanes<Pack>([&](int i) { bits |= passes_relu(values.lane[i], cap) ? 1U << i : 0; });
            relu_bits[ReluRecord::byte_of<Pack>(sweep, row, channel)] = static_cast<uint8_t>(bits);
          }
        });
  }
};

struct MaskByRelu : SweepKernel {
  Rows dy;
  ReluRecord relu;
  Rows dx;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    sweep.stream_rows<3>(
        thread,
        [&](int64_t row) {
          return Loaded<Pack>{Pack::load(dy, row, channel), relu.load<Pack>(sweep, row, channel)};
        },
        [&](int64_t row, const Loaded<Pack>& in) {
          Pack::store(dx, row, channel, each_lane<Pack>([&](int i) {
                        return relu.passed<Pack>(in.second, i) ? Pack::lane(in.first, i) : 0;
                      }));
        });
  }
};

struct FillRows : SweepKernel {
  static constexpr bool kHasWideForms = false;
  Rows y;
  float value = 0;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    if (const int channel = sweep.channel<Pack>(thread); channel >= 0) {
      sweep.for_rows(thread, [&](int64_t row) { y.set(row, channel, value); });
    }
  }
};

// Draws what Dropout::mask() draws.
struct Drop : SweepKernel {
  Rows x;
  Rows y;
  const int32_t* seed = nullptr;
  float keep = 1;
  int64_t ramp_steps = 0;
  uint64_t layer = 0;
  uint32_t rows_per_draw = 0;  // 0: a draw for each element

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    const auto step = static_cast<uint32_t>(seed[1]);
    const float progress = step < ramp_steps ? static_cast<float>(step) / static_cast<float>(ramp_steps) : 1;
    const float share = keep + (1 - progress) * (1 - keep);
    const float gain = 1 / share;
    const uint64_t state = fork_state(fork_state(static_cast<uint32_t>(seed[0]), step), layer);
    const auto factor = [&](uint64_t draw) { return uniform_draw(state, draw) < share ? gain : 0; };
    sweep.for_rows(thread, [&](int64_t row) {
      const auto in = Pack::load(x, row, channel);
      const float common = rows_per_draw == 0 ? 0 : factor(static_cast<uint32_t>(row) / rows_per_draw);
      Pack::store(y, row, channel, each_lane<Pack>([&](int i) {
                    return Pack::lane(in, i) *
                           (rows_per_draw == 0 ? factor(row * sweep.channels + channel + i) : common);
                  }));
    });
  }
};

// The local response norm, or with a dy its gradient.
struct ResponseNorm : SweepKernel {
  static constexpr bool kHasWideForms = false;
  Rows x;
  Rows dy;
  Rows result;
  int radius = 0;
  float alpha = 0;

  template <typename Body>
  CNNBENCH_DEVICE void for_neighbours(int channel, const Body& body) const {
    for (int other = channel > radius ? channel - radius : 0;
         other <= channel + radius && other < sweep.channels; ++other) {
      body(other);
    }
  }
  CNNBENCH_DEVICE float base(int64_t row, int channel) const {
    float squares = 0;
    for_neighbours(channel, [&](int other) { squares += x.get(row, other) * x.get(row, other); });
    return 1 + alpha * squares;
  }
  static CNNBENCH_DEVICE float gain(float base) { return 1 / sqrtf(base * sqrtf(base)); }  // base^-0.75

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    sweep.for_rows(thread, [&](int64_t row) {
      float value = (dy.data != nullptr ? dy : x).get(row, channel) * gain(base(row, channel));
      if (dy.data != nullptr) {
        for_neighbours(channel, [&](int other) {
          const float its_base = base(row, other);
          value -= 1.5F * alpha * x.get(row, channel) * dy.get(row, other) * x.get(row, other) *
                   gain(its_base) / its_base;
        });
      }
      result.set(row, channel, value);
    });
  }
};

}  // namespace cnnbench::engines::cuda
