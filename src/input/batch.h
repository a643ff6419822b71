#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "input/image.h"

namespace cnnbench::input {

// Of a pixel that counts neither in the loss nor in the accuracy.
inline constexpr int32_t kIgnoredLabel = -1;

// One tensor that a task takes at every step. Its axis 0 counts the examples.
struct Feed {
  // What synthetic input holds. Floats are normal, cut at two deviations, and drawn once. Ids are uniform,
  // and drawn again for every batch.
  struct Noise {
    float mean = 0;
    float deviation = 1;
    int64_t first_id = 0;
    int64_t ids = 0;         // 0: all from first_id on
    bool keeps_ids = false;  // they are so many that drawing them would slow the step
  };

  std::string name;  // in a batch file
  TensorType type;
  int64_t ids = 0;          // an int32 feed holds values in [0, ids)
  bool is_images = false;   // NHWC
  bool may_ignore = false;  // it may also hold kIgnoredLabel
  Noise noise;
};

inline int64_t total_bytes(std::span<const Feed> feeds) {
  int64_t bytes = 0;
  for (const Feed& feed : feeds) {
    bytes += feed.type.bytes();
  }
  return bytes;
}

struct FeedData {
  std::span<const std::byte> bytes;
  bool changed = true;  // false if the previous batch had the same, so that a device can keep its copy
};

// Its bytes are borrowed from its source, until that is asked for the next batch.
struct Batch {
  std::vector<FeedData> feeds;  // in the task's order
  int64_t examples = 0;         // with the padding
  // Validation data comes in passes that offer each example once. The last batch of a pass is filled up with
  // `padding` rows at its end, which count for nothing.
  bool ends_pass = false;
  int64_t padding = 0;

  // Element must be the feed's element type.
  template <typename Element>
  std::span<const Element> values(size_t feed) const {
    const std::span<const std::byte> bytes = feeds[feed].bytes;
    return {reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }

  // The rows of one of several replicas.
  Batch part(int64_t index, int64_t parts) const {
    Batch own = *this;
    own.examples = examples / parts;
    own.padding = std::clamp<int64_t>(padding - (parts - 1 - index) * own.examples, 0, own.examples);
    for (FeedData& feed : own.feeds) {
      const size_t bytes = feed.bytes.size() / parts;
      feed.bytes = feed.bytes.subspan(index * bytes, bytes);
    }
    return own;
  }
};

// An endless stream of full batches.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Blocks until a batch is ready. Throws a RunError on damaged data.
  virtual Batch next() = 0;
  // Begins no further example until next() is called. Work during a pause that is not timed would make a run
  // that the input limits seem faster.
  virtual void hold() {}
};

// The batches of the image pipeline have these two feeds.
inline constexpr size_t kImagesFeed = 0;
inline constexpr size_t kLabelsFeed = 1;

struct BatchShape {
  int64_t examples = 0;
  int64_t side = 0;     // the images' height
  int64_t classes = 0;  // the number of logits
  int64_t width = 0;    // 0: as their height
  int64_t channels = 3;
  ImageSize mask;  // in segmentation, an example has a label for each pixel of this

  ImageSize image_size() const { return {.width = width > 0 ? width : side, .height = side}; }
  int64_t image_values() const { return image_size().area() * channels; }
  bool has_masks() const { return mask.area() > 0; }
  int64_t label_values() const { return has_masks() ? mask.area() : 1; }
  // Of one batch's images and labels, whose elements all have four bytes.
  int64_t bytes() const { return examples * (image_values() + label_values()) * 4; }
};

}  // namespace cnnbench::input
