#include "input/torchvision_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "input/simd/filter.h"

namespace cnnbench::input {
namespace {

// As Python's round(), which takes a half to the even side.
int64_t round_to_even(double number) { return std::llrint(number); }

// The distance, in pixels, beyond which a filter is 0.
double filter_support(ResizeMethod method) {
  if (method == ResizeMethod::kArea) {
    return 0.5;
  }
  return method == ResizeMethod::kBicubic ? 2 : 1;
}

double filter_weight(ResizeMethod method, double offset) {
  const double x = std::abs(offset);
  if (method == ResizeMethod::kArea) {
    return offset > -0.5 && offset <= 0.5 ? 1 : 0;
  }
  if (method == ResizeMethod::kBilinear) {
    return std::max(1 - x, 0.0);
  }
  constexpr double kA = -0.5;  // of Keys' kernel
  if (x < 1) {
    return ((kA + 2) * x - (kA + 3)) * x * x + 1;
  }
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * kA : 0;
}

// Pillow adds the steps up, and where a centre lies on an edge, their rounding decides the pixel.
std::vector<int64_t> nearest_in(int64_t input, int64_t output, Range kept) {
  const double step = static_cast<double>(input) / static_cast<double>(output);
  std::vector<int64_t> sources;
  double centre = step / 2;
  for (int64_t index = 0; index < kept.end; ++index, centre += step) {
    if (index >= kept.begin) {
      sources.push_back(std::min(static_cast<int64_t>(centre), input - 1));
    }
  }
  return sources;
}

// For the `kept` pixels of an axis that is resized from `input` to `output` pixels.
AxisFilter axis_filter(ResizeMethod method, int64_t input, int64_t output, Range kept) {
  constexpr int32_t kOne = 1 << AxisFilter::kFractionBits;
  if (method == ResizeMethod::kNearest) {
    AxisFilter axis{.most_taps = 1, .weights = std::vector<int32_t>(kept.size(), kOne)};
    for (const int64_t source : nearest_in(input, output, kept)) {
      axis.sources.push_back({.begin = source, .end = source + 1});
    }
    return axis;
  }
  const double step = static_cast<double>(input) / static_cast<double>(output);
  const double widening = std::max(step, 1.0);
  const double support = filter_support(method) * widening;
  AxisFilter axis{.most_taps = 2 * static_cast<int64_t>(std::ceil(support)) + 1};
  std::vector<double> weights(axis.most_taps);
  for (int64_t index = kept.begin; index < kept.end; ++index) {
    const double centre = (static_cast<double>(index) + 0.5) * step;
    const Range sources = {.begin = std::max<int64_t>(std::lround(centre - support), 0),
                           .end = std::min(std::lround(centre + support), input)};
    std::ranges::fill(weights, 0);
    for (int64_t source = sources.begin; source < sources.end; ++source) {
      weights[source - sources.begin] =
          filter_weight(method, (static_cast<double>(source) - centre + 0.5) * (1 / widening));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (const double weight : weights) {
      axis.weights.push_back(total == 0 ? 0 : static_cast<int32_t>(std::lround(weight / total * kOne)));
    }
    axis.sources.push_back(sources);
  }
  return axis;
}

}  // namespace

Region sample_resized_crop(ImageSize image, Random& random) {
  constexpr int kTries = 10;
  constexpr float kLeastShare = 0.08F;
  constexpr double kWidest = 4.0 / 3;
  const auto log_widest = static_cast<float>(std::log(kWidest));
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double area = static_cast<double>(image.area()) * random.uniform(kLeastShare, 1);
    const double aspect = std::exp(random.uniform(-log_widest, log_widest));
    const ImageSize size = {.width = round_to_even(std::sqrt(area * aspect)),
                            .height = round_to_even(std::sqrt(area / aspect))};
    if (size.area() > 0 && size.width <= image.width && size.height <= image.height) {
      return {.left = random.below(image.width - size.width + 1),
              .top = random.below(image.height - size.height + 1),
              .size = size};
    }
  }
  // The largest centred crop within those aspect ratios.
  const ImageSize size = {
      .width = std::min(image.width, round_to_even(static_cast<double>(image.height) * kWidest)),
      .height = std::min(image.height, round_to_even(static_cast<double>(image.width) * kWidest))};
  return {.left = (image.width - size.width) / 2, .top = (image.height - size.height) / 2, .size = size};
}

Framing frame_centre(ImageSize image, ImageSize output, double crop_fraction) {
  const auto with_margin = [&](int64_t side) {
    return std::floor(static_cast<double>(side) / crop_fraction);
  };
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  ImageSize resized;
  if (output.width == output.height) {  // torchvision's Resize, which truncates
    const auto scaled = [&](double side) {
      return static_cast<int64_t>(with_margin(output.width) * side / std::min(width, height));
    };
    resized = {.width = scaled(width), .height = scaled(height)};
  } else {  // timm's ResizeKeepRatio, which rounds
    const double ratio = std::min(width / with_margin(output.width), height / with_margin(output.height));
    resized = {.width = round_to_even(width / ratio), .height = round_to_even(height / ratio)};
  }
  const auto half_of = [](int64_t spare) { return round_to_even(static_cast<double>(spare) / 2); };
  return {.resized = resized,
          .cut = {.left = half_of(resized.width - output.width),
                  .top = half_of(resized.height - output.height),
                  .size = output}};
}

std::vector<uint8_t> resize_antialiased(const Image& image, const Framing& framing, ResizeMethod method) {
  const Region& cut = framing.cut;
  std::vector<uint8_t> pixels(cut.size.area() * 3);
  simd::filter(
      image,
      axis_filter(method, image.size.height, framing.resized.height, {.begin = cut.top, .end = cut.bottom()}),
      axis_filter(method, image.size.width, framing.resized.width, {.begin = cut.left, .end = cut.right()}),
      pixels);
  return pixels;
}

std::vector<int64_t> nearest_sources(int64_t input, int64_t output) {
  return nearest_in(input, output, {.begin = 0, .end = output});
}

void make_grey(Image& image) {
  for (int64_t y = 0; y < image.size.height; ++y) {
    uint8_t* pixel = image.storage.get() + y * image.row_bytes + image.margin_bytes;
    for (int64_t x = 0; x < image.size.width; ++x, pixel += 3) {
      // 0.299, 0.587 and 0.114, with 16 bits after the point
      const int luma = (pixel[0] * 19'595 + pixel[1] * 38'470 + pixel[2] * 7'471 + (1 << 15)) >> 16;
      std::fill_n(pixel, 3, static_cast<uint8_t>(luma));
    }
  }
}

}  // namespace cnnbench::input
