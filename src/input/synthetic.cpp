#include "input/synthetic.h"

#include <utility>
#include <vector>

#include "base/random.h"

namespace cnnbench {
namespace {

class SyntheticSource : public BatchSource {
 public:
  SyntheticSource(const BatchShape& shape, const Random& random)
      : images_(shape.examples * shape.image_values()),
        labels_(shape.examples),
        label_count_(shape.classes - 1),
        label_random_(random.fork("labels")) {
    random.fork("images").fill_truncated_normal(images_, /*mean=*/127, /*deviation=*/60);
  }

  Batch next() override {
    for (int32_t& label : labels_) {
      label = static_cast<int32_t>(label_random_.below(label_count_));
    }
    return {.images = images_, .labels = labels_, .images_changed = std::exchange(first_, false)};
  }

 private:
  std::vector<float> images_;
  std::vector<int32_t> labels_;
  int64_t label_count_;
  Random label_random_;
  bool first_ = true;
};

}  // namespace

std::unique_ptr<BatchSource> make_synthetic_source(const BatchShape& shape, uint64_t seed) {
  return std::make_unique<SyntheticSource>(shape, Random(seed).fork("synthetic input"));
}

int64_t synthetic_source_bytes(const BatchShape& shape) { return shape.bytes(); }

}  // namespace cnnbench
