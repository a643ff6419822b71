#include "input/imagenet.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/random.h"
#include "base/resources.h"
#include "formats/bytes.h"
#include "input/crop.h"
#include "input/jpeg.h"
#include "input/labelled_image.h"
#include "input/prefetch.h"
#include "input/resize.h"
#include "input/shards.h"
#include "input/shuffle.h"

namespace cnnbench {
namespace {

constexpr std::string_view kSplit = "train";
constexpr int kDefaultCycleLength = 10;
constexpr ShuffleOptions kShuffle;
// Enough to decode an image of two megapixels, ten times ImageNet's average. Larger ones take more, briefly.
constexpr int64_t kBytesPerThread = int64_t{8} << 20;

int thread_count(const BatchShape& shape, const ImageNetConfig& config) {
  const int wanted = config.threads > 0 ? config.threads : usable_cpus();
  return static_cast<int>(std::min<int64_t>(wanted, kPrefetchBuffers * shape.examples));
}

int32_t prepare_for_training(const Record& record, const BatchShape& shape, Random random,
                             std::span<float> image) {
  try {
    const LabelledImage example = parse_labelled_image(record.bytes, shape.classes);
    const Image crop = decode_jpeg(example.encoded,
                                   [&](ImageSize size) { return sample_crop(size, example.boxes, random); });
    resize_bilinear(
        crop, {.side = shape.side, .mirror = random.below(2) == 1, .scale = 1 / 127.5F, .offset = -1}, image);
    return example.label;
  } catch (const FormatError& fault) {
    // Its checksums were right, so the record was written this way, and another copy would not help.
    throw record.place.error(
        fault.what(), "Write the shard again with this example corrected, or move it out of the folder.");
  } catch (const std::bad_alloc&) {
    throw record.place.error(
        "there is not enough memory to decode its image",
        "Lower --datasets_num_private_threads or --batch_size, or store a smaller image.");
  }
}

}  // namespace

std::unique_ptr<BatchSource> make_imagenet_source(const BatchShape& shape, const ImageNetConfig& config) {
  const Random random = Random(config.seed).fork("imagenet input");
  const int cycle_length = config.cycle_length > 0 ? config.cycle_length : kDefaultCycleLength;
  auto records = interleave_shards(find_shards(config.folder, kSplit), cycle_length, random.fork("shards"));
  records = shuffle_records(std::move(records), kShuffle, random.fork("records"));
  const auto prepare = [shape, examples = random.fork("examples")](const Record& record, int64_t index,
                                                                   std::span<float> image) {
    return prepare_for_training(record, shape, examples.fork(index), image);
  };
  return prefetch_batches(shape, std::move(records), prepare, thread_count(shape, config));
}

int64_t imagenet_source_bytes(const BatchShape& shape, const ImageNetConfig& config) {
  const int64_t shuffle_bytes = std::min(find_shards(config.folder, kSplit).bytes, kShuffle.full.bytes);
  return kPrefetchBuffers * shape.bytes() + shuffle_bytes + thread_count(shape, config) * kBytesPerThread;
}

}  // namespace cnnbench
