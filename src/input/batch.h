#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace cnnbench {

struct BatchShape {
  int64_t examples = 0;
  int64_t side = 0;     // images are [examples, side, side, 3]
  int64_t classes = 0;  // the number of logits; labels lie in [0, classes)

  int64_t image_values() const { return side * side * 3; }
  // Of one batch's images and labels, whose elements all have four bytes.
  int64_t bytes() const { return examples * (image_values() + 1) * 4; }
};

// Borrowed from its source, until that is asked for the next one.
struct Batch {
  std::span<const float> images;
  std::span<const int32_t> labels;
  // False when the images are those of the previous batch, so that a device can keep its copy.
  bool images_changed = true;
  // Validation data comes in passes that offer each example once. The last batch of a pass is filled up with
  // `padding` rows at its end, which count for nothing.
  bool ends_pass = false;
  int64_t padding = 0;

  // The rows of one of several replicas.
  Batch part(int64_t index, int64_t parts) const {
    const int64_t rows = std::ssize(labels) / parts;
    const int64_t values = std::ssize(images) / parts;
    return {.images = images.subspan(index * values, values),
            .labels = labels.subspan(index * rows, rows),
            .images_changed = images_changed,
            .ends_pass = ends_pass,
            .padding = std::clamp<int64_t>(padding - (parts - 1 - index) * rows, 0, rows)};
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

}  // namespace cnnbench
