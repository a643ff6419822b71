#include "input/replay.h"

#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/tensor.h"
#include "formats/safetensors.h"

namespace cnnbench {
namespace {

class ReplaySource : public BatchSource {
 public:
  ReplaySource(HostTensor images, HostTensor labels)
      : images_(std::move(images)), labels_(std::move(labels)) {}

  Batch next() override {
    return {.images = images_.values<float>(),
            .labels = labels_.values<int32_t>(),
            .images_changed = std::exchange(first_, false)};
  }

 private:
  HostTensor images_;
  HostTensor labels_;
  bool first_ = true;
};

}  // namespace

std::unique_ptr<BatchSource> make_replay_source(const BatchShape& shape, const std::filesystem::path& path) {
  const SafetensorsReader file(path);
  HostTensor images = file.read("images", {.shape = {shape.examples, shape.side, shape.side, 3}});
  HostTensor labels = file.read("labels", {.shape = {shape.examples}, .element = ElementType::kInt32});
  for (int64_t row = 0; row < shape.examples; ++row) {
    const int32_t label = labels.values<int32_t>()[row];
    if (label < 0 || label >= shape.classes) {
      throw RunError(formatted(
          "tensor 'labels' in '{}' holds {} at index {}, but the classes are 0 to {}. Correct it, or check "
          "--data_name.",
          path.string(), label, row, shape.classes - 1));
    }
  }
  return std::make_unique<ReplaySource>(std::move(images), std::move(labels));
}

int64_t replay_source_bytes(const BatchShape& shape) { return shape.bytes(); }

}  // namespace cnnbench
