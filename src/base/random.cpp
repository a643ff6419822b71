#include "base/random.h"

#include <array>
#include <cmath>
#include <numbers>

namespace cnnbench::inline base {
namespace {

// Interpolating between this many quantiles errs by under 3e-6 deviations, and is several times
// faster than rejection: a ResNet-50 draws 25 million values before its first step.
constexpr int kQuantileBits = 12;
constexpr int kIntervals = 1 << kQuantileBits;
using Quantiles = std::array<float, kIntervals + 1>;

Quantiles truncated_normal_quantiles() {
  const auto area_from_zero = [](double x) { return std::erf(x / std::numbers::sqrt2) / 2; };
  const auto density = [](double x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); };
  Quantiles quantiles{};
  double x = -2;
  for (int i = 0; i <= kIntervals; ++i) {
    const double area = area_from_zero(2) * (2.0 * i / kIntervals - 1);
    for (int newton_step = 0; newton_step < 3; ++newton_step) {
      x -= (area_from_zero(x) - area) / density(x);
    }
    quantiles[i] = static_cast<float>(x);
  }
  return quantiles;
}

}  // namespace

Random Random::fork(uint64_t key) const { return Random(Random(state_ ^ Random(key).bits()).bits()); }

Random Random::fork(std::string_view key) const {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char letter : key) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3;
  }
  return fork(hash);
}

void Random::fill_truncated_normal(std::span<float> values, float mean, float deviation) {
  static const Quantiles kQuantiles = truncated_normal_quantiles();
  for (float& value : values) {
    const uint64_t draw = bits();
    const uint64_t interval = draw >> (64 - kQuantileBits);
    const float within = static_cast<float>(draw & 0xFFFFFF) * 0x1p-24F;
    const float low = kQuantiles[interval];
    value = mean + deviation * (low + within * (kQuantiles[interval + 1] - low));
  }
}

}  // namespace cnnbench::inline base
