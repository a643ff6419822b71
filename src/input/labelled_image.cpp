#include "input/labelled_image.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "formats/bytes.h"
#include "formats/example.h"

namespace cnnbench {
namespace {

constexpr std::string_view kImage = "image/encoded";
constexpr std::string_view kLabel = "image/class/label";

template <typename Value>
Value only_value(std::string_view feature, const std::vector<Value>& values) {
  if (values.empty()) {
    throw FormatError(formatted("feature '{}' is missing", feature));
  }
  if (values.size() > 1) {
    throw FormatError(formatted("feature '{}' has {} values instead of one", feature, values.size()));
  }
  return values.front();
}

std::vector<float> parse_edges(const Example& example, std::string_view feature) {
  std::vector<float> edges = example.floats(feature);
  for (float& edge : edges) {
    if (std::isnan(edge)) {
      throw FormatError(formatted("feature '{}' holds a NaN", feature));
    }
    edge = std::clamp(edge, 0.0F, 1.0F);
  }
  return edges;
}

std::vector<Box> parse_boxes(const Example& example) {
  const std::vector<float> left = parse_edges(example, "image/object/bbox/xmin");
  const std::vector<float> top = parse_edges(example, "image/object/bbox/ymin");
  const std::vector<float> right = parse_edges(example, "image/object/bbox/xmax");
  const std::vector<float> bottom = parse_edges(example, "image/object/bbox/ymax");
  if (top.size() != left.size() || right.size() != left.size() || bottom.size() != left.size()) {
    throw FormatError(
        formatted("the lists in 'image/object/bbox' differ in length: {} xmin, {} ymin, {} xmax and {} ymax",
                  left.size(), top.size(), right.size(), bottom.size()));
  }
  std::vector<Box> boxes(left.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    boxes[i] = {.left = left[i], .top = top[i], .right = right[i], .bottom = bottom[i]};
  }
  return boxes;
}

}  // namespace

LabelledImage parse_labelled_image(std::string_view record, int64_t classes) {
  const Example example(record);
  const std::string_view encoded = only_value(kImage, example.strings(kImage));
  const int64_t label = only_value(kLabel, example.integers(kLabel));
  if (label < 0 || label >= classes) {
    throw FormatError(formatted("its label is {}, but the classes are 0 to {}", label, classes - 1));
  }
  return {.encoded = encoded, .label = static_cast<int32_t>(label), .boxes = parse_boxes(example)};
}

}  // namespace cnnbench
