#include "input/crop.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace cnnbench {
namespace {

constexpr int kAttempts = 100;
constexpr float kMinAspect = 0.75F;  // width / height
constexpr float kMaxAspect = 1.33F;
constexpr double kMinAreaShare = 0.05;
constexpr double kMinBoxShare = 0.1;

// It is the height that is uniform, not the area, so small crops are the more common.
std::optional<ImageSize> sample_size(ImageSize image, Random& random) {
  const double aspect = random.uniform(kMinAspect, kMaxAspect);
  const auto with_height = [&](int64_t height) {
    return ImageSize{.width = std::llround(aspect * height), .height = height};
  };
  const auto height_for_area = [&](double area) -> int64_t { return std::llround(std::sqrt(area / aspect)); };
  const double least_area = kMinAreaShare * image.area();

  const auto tallest_within_width = static_cast<int64_t>(std::ceil((image.width + 0.5) / aspect)) - 1;
  const int64_t tallest = std::min({height_for_area(image.area()), image.height, tallest_within_width});
  const int64_t shortest = std::min(height_for_area(least_area), tallest);
  ImageSize size = with_height(shortest + random.below(tallest - shortest + 1));
  if (size.area() < least_area) {
    size = with_height(size.height + 1);
  }
  if (size.area() < least_area || size.width > image.width || size.height > image.height) {
    return std::nullopt;
  }
  return size;
}

// As in TensorFlow, a crop with room to move never touches the right or the bottom edge.
int64_t sample_offset(int64_t slack, Random& random) { return slack == 0 ? 0 : random.below(slack); }

bool covers_enough(const Region& crop, const Box& box, ImageSize image) {
  const auto to_pixels = [](float fraction, int64_t side) { return static_cast<int64_t>(fraction * side); };
  const int64_t left = to_pixels(box.left, image.width);
  const int64_t right = to_pixels(box.right, image.width);
  const int64_t top = to_pixels(box.top, image.height);
  const int64_t bottom = to_pixels(box.bottom, image.height);
  const ImageSize shared = {.width = std::min(right, crop.right()) - std::max(left, crop.left),
                            .height = std::min(bottom, crop.bottom()) - std::max(top, crop.top)};
  return shared.width > 0 && shared.height > 0 &&
         shared.area() >= kMinBoxShare * (right - left) * (bottom - top);
}

}  // namespace

Region sample_crop(ImageSize image, std::span<const Box> boxes, Random& random) {
  static constexpr Box kWholeImage;
  if (boxes.empty()) {
    boxes = std::span(&kWholeImage, 1);
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (const std::optional<ImageSize> size = sample_size(image, random)) {
      const Region crop = {.left = sample_offset(image.width - size->width, random),
                           .top = sample_offset(image.height - size->height, random),
                           .size = *size};
      if (std::ranges::any_of(boxes, [&](const Box& box) { return covers_enough(crop, box, image); })) {
        return crop;
      }
    }
  }
  return {.size = image};
}

}  // namespace cnnbench
