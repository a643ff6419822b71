#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <latch>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/text.h"
#include "formats/damage.h"
#include "formats/safetensors.h"
#include "input/dataset.h"
#include "input/draining.h"
#include "input/file_input.h"
#include "input/prefetch.h"
#include "input/record_stream.h"
#include "input/sources.h"
#include "support/temporary_folder.h"

namespace cnnbench::input {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr BatchShape kShape = {.examples = 4, .side = 8, .classes = 1001};

TEST(Dataset, IsFoundByNameOrInAPath) {
  EXPECT_EQ(find_dataset("imagenet")->classes, 1001);
  EXPECT_EQ(find_dataset("image"), nullptr);
  EXPECT_EQ(find_dataset_named_in("/data/cifar10_data")->classes, 11);
  EXPECT_EQ(find_dataset_named_in("/cifar10/imagenet")->name, "imagenet");
  EXPECT_EQ(find_dataset_named_in("cifar-10-batches-py/")->name, "cifar10");
  for (const char* path : {"cocoa_beans", "/home/cifar10-lab/flowers", "cifar100", "rococo", ""}) {
    EXPECT_EQ(find_dataset_named_in(path), nullptr) << path;
  }
}

std::vector<Feed> feeds_of(const BatchShape& shape) {
  return {{.name = "images",
           .type = {Shape{shape.examples, shape.side, shape.side, 3}},
           .noise = {.mean = 127, .deviation = 60}},
          {.name = "labels",
           .type = {Shape{shape.examples}, ElementType::kInt32},
           .ids = shape.classes,
           .noise = {.ids = shape.classes - 1}}};
}

TEST(Synthetic, KeepsItsImagesAndRedrawsItsLabels) {
  const auto source = make_synthetic_source(feeds_of({.examples = 200, .side = 4, .classes = 11}), 1);
  const Batch first = source->next();
  const std::vector<float> images = copy_of(first.values<float>(kImagesFeed));
  const std::vector<int32_t> labels = copy_of(first.values<int32_t>(kLabelsFeed));
  EXPECT_TRUE(first.feeds[kImagesFeed].changed);
  EXPECT_NEAR(std::ranges::min(images), 8, 1.01);
  EXPECT_NEAR(std::ranges::max(images), 246, 1.01);
  EXPECT_THAT(std::set(labels.begin(), labels.end()), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));

  const Batch second = source->next();
  EXPECT_FALSE(second.feeds[kImagesFeed].changed);
  EXPECT_EQ(copy_of(second.values<float>(kImagesFeed)), images);
  EXPECT_NE(copy_of(second.values<int32_t>(kLabelsFeed)), labels);
}

TEST(Synthetic, FollowsItsSeed) {
  EXPECT_EQ(take(*make_synthetic_source(feeds_of(kShape), 1), 2),
            take(*make_synthetic_source(feeds_of(kShape), 1), 2));
  EXPECT_NE(take(*make_synthetic_source(feeds_of(kShape), 1), 2),
            take(*make_synthetic_source(feeds_of(kShape), 2), 2));
}

class Files : public testing::Test {
 protected:
  // Two one-pixel images, with the values 0 to 5.
  std::filesystem::path write_batch(int32_t second_label) const {
    const std::vector<float> images = {0, 1, 2, 3, 4, 5};
    const std::vector<int32_t> labels = {0, second_label};
    const std::vector<formats::TensorDeclaration> tensors = {{"images", {{2, 1, 1, 3}}},
                                                             {"labels", {{2}, ElementType::kInt32}}};
    formats::write_safetensors(
        folder_.path() / "batch", tensors, [&](size_t index, std::span<std::byte> bytes) {
          std::ranges::copy(index == 0 ? std::as_bytes(std::span(images)) : std::as_bytes(std::span(labels)),
                            bytes.begin());
        });
    return folder_.path() / "batch";
  }

  TemporaryFolder folder_;
};

using Replay = Files;

TEST_F(Replay, RepeatsTheFile) {
  const auto source =
      make_replay_source(feeds_of({.examples = 2, .side = 1, .classes = 11}), write_batch(10));
  EXPECT_TRUE(source->next().feeds[kImagesFeed].changed);
  EXPECT_FALSE(source->next().feeds[kImagesFeed].changed);
  EXPECT_THAT(take(*source, 1), ElementsAre(0, 1, 2, 3, 4, 5, 0, 10));
}

TEST_F(Replay, NamesTheTensorThatDoesNotFit) {
  EXPECT_THAT([&] { make_replay_source(feeds_of(kShape), write_batch(1)); },
              formats::fails_saying("batch'", "'images'", "[2, 1, 1, 3]", "[4, 8, 8, 3]"));
  for (const int32_t label : {-1, 11}) {
    EXPECT_THAT(
        [&] { make_replay_source(feeds_of({.examples = 2, .side = 1, .classes = 11}), write_batch(label)); },
        formats::fails_saying("batch'", "'labels'", formatted("{} at index 1", label)));
  }
}

// Epochs of the numbers below `size`, as eight digits each.
class CountingStream : public RecordStream {
 public:
  CountingStream(int64_t size, std::atomic<int64_t>& reads) : size_(size), reads_(reads) {}

  std::optional<formats::Record> next() override {
    if (position_ == size_) {
      position_ = 0;
      return std::nullopt;
    }
    ++reads_;
    return formats::Record{.bytes = formatted("{:08}", position_++)};
  }

 private:
  int64_t size_;
  int64_t position_ = 0;
  std::atomic<int64_t>& reads_;
};

class Stages : public testing::Test {
 protected:
  std::unique_ptr<RecordStream> numbers(int64_t size) {
    reads_ = 0;
    return std::make_unique<CountingStream>(size, reads_);
  }

  // The most records that the buffer keeps between calls, over three epochs.
  int64_t most_held(int64_t size, const ShuffleOptions& options) {
    const auto stream = shuffle_records(numbers(size), options, Random(1));
    int64_t most = 0;
    for (int64_t taken = 0; taken < 3 * size;) {
      taken += stream->next() ? 1 : 0;
      most = std::max(most, reads_ - taken);
    }
    return most;
  }

  std::atomic<int64_t> reads_ = 0;
};

using Shuffle = Stages;
using Cache = Stages;
using Prefetch = Stages;

TEST_F(Shuffle, OffersEachRecordOnceAnEpoch) {
  for (const int64_t size : {1, 5, 19, 20, 21, 100}) {
    const std::vector<std::string> in_order = take_epoch(*numbers(size));
    const auto stream = shuffle_records(numbers(size), {.full = {20, 1000}, .start = {5, 1000}}, Random(1));
    for (int epoch = 0; epoch < 4; ++epoch) {
      std::vector<std::string> records = take_epoch(*stream);
      EXPECT_TRUE(size < 10 || records != in_order);
      std::ranges::sort(records);
      EXPECT_EQ(records, in_order);
    }
  }
}

TEST_F(Shuffle, HoldsNoMoreThanItsLimitsOrTheDataSet) {
  EXPECT_EQ(most_held(200, {.full = {20, 9999}, .start = {5, 9999}}), 19);  // the 20th has just left
  EXPECT_EQ(most_held(200, {.full = {20, 80}}), 9);
  EXPECT_EQ(most_held(7, {}), 7);
}

TEST_F(Shuffle, GivesTheSameStreamWhenItReusesMemory) {
  for (const int64_t size : {1, 19, 20, 21, 100}) {
    const auto plain = shuffle_records(numbers(size), {.full = {20, 1000}}, Random(1));
    const auto reusing =
        shuffle_records(numbers(size), {.full = {20, 1000}, .reuses_memory = true}, Random(1));
    for (int epoch = 0; epoch < 3; ++epoch) {
      EXPECT_EQ(take_epoch(*reusing), take_epoch(*plain));
    }
  }
}

TEST_F(Shuffle, StartsBeforeItIsFull) {
  shuffle_records(numbers(50'000), {}, Random(1))->next();
  EXPECT_EQ(reads_, ShuffleOptions().start.records);
}

TEST_F(Cache, ReadsEachRecordOnceAndReshufflesOnlyIfAsked) {
  const std::vector<std::string> in_order = take_epoch(*numbers(30));
  for (const std::optional<Random>& shuffling : {std::optional<Random>(), std::optional(Random(1))}) {
    const auto stream = cache_records(numbers(30), shuffling);
    EXPECT_EQ(take_epoch(*stream), in_order);
    const std::vector<std::string> second = take_epoch(*stream);
    EXPECT_THAT(second, testing::UnorderedElementsAreArray(in_order));
    EXPECT_EQ(second != in_order, shuffling.has_value());
    EXPECT_EQ(reads_, 30);
  }
}

TEST_F(Cache, RepeatsTheFirstRecordInEpochs) {
  const auto stream = repeat_first_record(numbers(30), 2);
  EXPECT_THAT(take_epoch(*stream), ElementsAre("00000000", "00000000"));
  EXPECT_THAT(take_epoch(*stream), ElementsAre("00000000", "00000000"));
  EXPECT_EQ(reads_, 1);
}

void prepare_number(const formats::Record& record, int64_t index, std::span<float> image,
                    std::span<int32_t> labels) {
  std::ranges::fill(image, index);
  labels[0] = std::stoi(record.bytes);
}

TEST_F(Prefetch, KeepsTheOrderAcrossEpochsAndStaysWithinItsBuffers) {
  const auto source = prefetch_batches(kShape, numbers(7), prepare_number, {.threads = 5});
  for (int64_t first = 0; first < 400; first += kShape.examples) {
    const Batch batch = source->next();
    EXPECT_LE(reads_, first + kPrefetchBuffers * kShape.examples);
    for (int64_t row = 0; row < kShape.examples; ++row) {
      ASSERT_EQ(batch.values<int32_t>(kLabelsFeed)[row], (first + row) % 7);
      ASSERT_THAT(
          copy_of(
              batch.values<float>(kImagesFeed).subspan(row * kShape.image_values(), kShape.image_values())),
          Each(first + row));
    }
  }
}

TEST_F(Prefetch, PassesOfferEachRecordOnceAndArePaddedWithZeros) {
  for (const int64_t size : {1, 3, 4, 5, 8, 11}) {
    const auto source = prefetch_batches(kShape, numbers(size), prepare_number,
                                         {.threads = 3, .buffers = 4, .pad_epochs = true});
    for (int pass = 0; pass < 5; ++pass) {
      for (int64_t first = 0; first < size; first += kShape.examples) {
        const Batch batch = source->next();
        const int64_t examples = std::min(size - first, kShape.examples);
        ASSERT_EQ(batch.ends_pass, first + examples == size);
        ASSERT_EQ(batch.padding, kShape.examples - examples);
        for (int64_t row = 0; row < kShape.examples; ++row) {
          ASSERT_EQ(batch.values<int32_t>(kLabelsFeed)[row], row < examples ? first + row : 0);
        }
        ASSERT_THAT(copy_of(batch.values<float>(kImagesFeed).last(batch.padding * kShape.image_values())),
                    Each(0));
      }
    }
  }
}

TEST_F(Prefetch, ThrowsTheEarliestFailureWhenItsBatchIsDue) {
  std::latch later_one_is_failing(1);
  const auto prepare = [&](const formats::Record& record, int64_t index, std::span<float> image,
                           std::span<int32_t> labels) {
    if (index == 5) {
      later_one_is_failing.wait();
      throw RunError("earlier");
    }
    if (index == 7) {
      later_one_is_failing.count_down();
      throw RunError("later");
    }
    prepare_number(record, index, image, labels);
  };
  const auto source = prefetch_batches(kShape, numbers(100), prepare, {.threads = 2});
  EXPECT_THAT(copy_of(source->next().values<int32_t>(kLabelsFeed)), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT([&] { source->next(); }, formats::fails_saying("earlier"));
  EXPECT_THAT([&] { source->next(); }, formats::fails_saying("earlier"));
}

TEST_F(Prefetch, BeginsNoExampleWhileItIsHeld) {
  std::latch last_has_begun(1);
  std::latch is_held(1);
  const auto prepare = [&](const formats::Record& record, int64_t index, std::span<float> image,
                           std::span<int32_t> labels) {
    if (index == kShape.examples) {
      last_has_begun.count_down();
      is_held.wait();
    }
    prepare_number(record, index, image, labels);
  };
  const auto source = prefetch_batches(kShape, numbers(100), prepare, {.threads = 1});
  source->next();
  last_has_begun.wait();
  source->hold();
  is_held.count_down();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(reads_, kShape.examples + 1);
  EXPECT_THAT(copy_of(source->next().values<int32_t>(kLabelsFeed)), ElementsAre(4, 5, 6, 7));
}

TEST_F(Prefetch, StopsWithoutBeingUsed) {
  for (int trial = 0; trial < 20; ++trial) {
    prefetch_batches(kShape, numbers(100), prepare_number, {.threads = 4}).reset();
    EXPECT_LE(reads_, kPrefetchBuffers * kShape.examples);
  }
}

TEST_F(Files, SizesOfTheLargestBatchDoNotOverflow) {
  folder_.write("train-0-of-1", "");
  const BatchShape huge = {.examples = int64_t{1} << 31, .side = 331, .classes = 1001};
  const int64_t one_batch = (int64_t{1} << 31) * (331 * 331 * 12 + 4);
  EXPECT_EQ(total_bytes(feeds_of(huge)), one_batch);
  EXPECT_GT(FileInput(folder_.path(), Split::kTraining, {}, 1).bytes_needed(huge),
            kPrefetchBuffers * one_batch);
}

}  // namespace
}  // namespace cnnbench::input
