#include <gmock/gmock.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <latch>
#include <set>
#include <string>
#include <vector>

#include "base/format.h"
#include "formats/damage.h"
#include "formats/safetensors.h"
#include "input/dataset.h"
#include "input/imagenet.h"
#include "input/prefetch.h"
#include "input/replay.h"
#include "input/sample_data.h"
#include "input/shards.h"
#include "input/shuffle.h"
#include "input/synthetic.h"
#include "support/temporary_folder.h"

namespace cnnbench {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

constexpr BatchShape kShape = {.examples = 4, .side = 8, .classes = 1001};

template <typename Value>
std::vector<Value> copy_of(std::span<const Value> values) {
  return {values.begin(), values.end()};
}

// The images and labels of the next batches, in one list.
std::vector<float> take(BatchSource& source, int batches) {
  std::vector<float> values;
  for (int i = 0; i < batches; ++i) {
    const Batch batch = source.next();
    values.insert(values.end(), batch.images.begin(), batch.images.end());
    values.insert(values.end(), batch.labels.begin(), batch.labels.end());
  }
  return values;
}

TEST(Dataset, IsFoundByNameOrInAPath) {
  EXPECT_EQ(find_dataset("imagenet")->classes, 1001);
  EXPECT_EQ(find_dataset("image"), nullptr);
  EXPECT_EQ(find_dataset_named_in("/data/cifar10_data")->classes, 11);
  EXPECT_EQ(find_dataset_named_in("/cifar10/imagenet")->name, "imagenet");
  EXPECT_EQ(find_dataset_named_in("cifar-10-batches-py"), nullptr);
}

TEST(Synthetic, KeepsItsImagesAndRedrawsItsLabels) {
  const auto source = make_synthetic_source({.examples = 200, .side = 4, .classes = 11}, 1);
  const Batch first = source->next();
  const std::vector<float> images = copy_of(first.images);
  const std::vector<int32_t> labels = copy_of(first.labels);
  EXPECT_TRUE(first.images_changed);
  EXPECT_NEAR(std::ranges::min(images), 8, 1.01);
  EXPECT_NEAR(std::ranges::max(images), 246, 1.01);
  EXPECT_THAT(std::set(labels.begin(), labels.end()), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9));

  const Batch second = source->next();
  EXPECT_FALSE(second.images_changed);
  EXPECT_EQ(copy_of(second.images), images);
  EXPECT_NE(copy_of(second.labels), labels);
}

TEST(Synthetic, FollowsItsSeed) {
  EXPECT_EQ(take(*make_synthetic_source(kShape, 1), 2), take(*make_synthetic_source(kShape, 1), 2));
  EXPECT_NE(take(*make_synthetic_source(kShape, 1), 2), take(*make_synthetic_source(kShape, 2), 2));
}

class Files : public testing::Test {
 protected:
  // Two one-pixel images, with the values 0 to 5.
  std::filesystem::path write_batch(int32_t second_label) const {
    const std::vector<float> images = {0, 1, 2, 3, 4, 5};
    const std::vector<int32_t> labels = {0, second_label};
    const std::vector<TensorDeclaration> tensors = {{"images", {{2, 1, 1, 3}}},
                                                    {"labels", {{2}, ElementType::kInt32}}};
    write_safetensors(folder_.path() / "batch", tensors, [&](size_t index, std::span<std::byte> bytes) {
      std::ranges::copy(index == 0 ? std::as_bytes(std::span(images)) : std::as_bytes(std::span(labels)),
                        bytes.begin());
    });
    return folder_.path() / "batch";
  }

  std::vector<std::string> shard_names() const {
    std::vector<std::string> names;
    for (const auto& file : find_shards(folder_.path(), "train").files) {
      names.push_back(file.filename());
    }
    return names;
  }

  std::unique_ptr<BatchSource> imagenet(int threads = 2, uint64_t seed = 1) const {
    return make_imagenet_source(kShape, {.folder = folder_.path(), .seed = seed, .threads = threads});
  }

  TemporaryFolder folder_;
};

using Replay = Files;
using ShardFiles = Files;
using ImageNet = Files;

TEST_F(Replay, RepeatsTheFile) {
  const auto source = make_replay_source({.examples = 2, .side = 1, .classes = 11}, write_batch(10));
  EXPECT_TRUE(source->next().images_changed);
  EXPECT_FALSE(source->next().images_changed);
  EXPECT_THAT(take(*source, 1), ElementsAre(0, 1, 2, 3, 4, 5, 0, 10));
}

TEST_F(Replay, NamesTheTensorThatDoesNotFit) {
  EXPECT_THAT([&] { make_replay_source(kShape, write_batch(1)); },
              fails_saying("batch'", "'images'", "[2, 1, 1, 3]", "[4, 8, 8, 3]"));
  for (const int32_t label : {-1, 11}) {
    EXPECT_THAT([&] { make_replay_source({.examples = 2, .side = 1, .classes = 11}, write_batch(label)); },
                fails_saying("batch'", "'labels'", formatted("{} at index 1", label)));
  }
}

std::vector<std::string> take_epoch(RecordStream& stream) {
  std::vector<std::string> records;
  while (auto record = stream.next()) {
    records.push_back(record->bytes);
  }
  return records;
}

TEST_F(ShardFiles, AreFoundAmongStrayFiles) {
  for (const char* name : {"train-1-of-2.tfrecord", "train-0-of-2", "train-0-of-2.idx", "train-list",
                           "validation-0-of-1", ".train-0-of-2.crc", "old/train-0-of-1"}) {
    folder_.write(name, "abc");
  }
  EXPECT_THAT(shard_names(), ElementsAre("train-0-of-2", "train-1-of-2.tfrecord"));
  EXPECT_EQ(find_shards(folder_.path(), "train").bytes, 6);
}

TEST_F(ShardFiles, MayHaveAnySuffixAndAreEachReadOnce) {
  for (const char* name : {"train-0-of-3", "train-0-of-3.gz", "train-1-of-3.bak", "train-1-of-3.tfrecords",
                           "train-1-of-3.tfrecords.idx", "train-2-of-3.rec"}) {
    folder_.write(name, "");
  }
  EXPECT_THAT(shard_names(), ElementsAre("train-0-of-3", "train-1-of-3.tfrecords", "train-2-of-3.rec"));
}

TEST_F(ShardFiles, MustExistAndBeFiles) {
  const auto listing = [&] { shard_names(); };
  EXPECT_THAT([&] { find_shards(folder_.path() / "absent", "train"); }, fails_saying("absent", "--data_dir"));
  EXPECT_THAT(listing, fails_saying(folder_.path().string(), "train-*-of-*"));
  ASSERT_EQ(mkfifo((folder_.path() / "train-2-of-3").c_str(), 0600), 0);
  EXPECT_THAT(listing, fails_saying("train-2-of-3", "a pipe"));
  std::filesystem::create_directory(folder_.path() / "train-1-of-3");
  EXPECT_THAT(listing, fails_saying("train-1-of-3", "a folder"));
  std::filesystem::create_symlink("nowhere", folder_.path() / "train-0-of-3");
  EXPECT_THAT(listing, fails_saying("train-0-of-3", "No such file"));
}

TEST_F(ShardFiles, AreReadInRotationInANewOrderEachEpoch) {
  for (const std::string name : {"a", "b", "c", "d"}) {
    folder_.write("train-" + name + "-of-5", tfrecord(name + "1") + tfrecord(name + "2"));
  }
  folder_.write("train-empty-of-5", "");
  const auto stream = interleave_shards(find_shards(folder_.path(), "train"), 2, Random(1));
  std::set<std::vector<std::string>> orders;
  for (int epoch = 0; epoch < 10; ++epoch) {
    const std::vector<std::string> records = take_epoch(*stream);
    ASSERT_THAT(records, UnorderedElementsAre("a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2"));
    EXPECT_EQ(records[1][1], '1');
    EXPECT_EQ(records[2], records[0].substr(0, 1) + "2");
    orders.insert(records);
  }
  EXPECT_GT(orders.size(), 4);
}

// Epochs of the numbers below `size`, as eight digits each.
class CountingStream : public RecordStream {
 public:
  CountingStream(int64_t size, std::atomic<int64_t>& reads) : size_(size), reads_(reads) {}

  std::optional<Record> next() override {
    if (position_ == size_) {
      position_ = 0;
      return std::nullopt;
    }
    ++reads_;
    return Record{.bytes = formatted("{:08}", position_++)};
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

TEST_F(Shuffle, StartsBeforeItIsFull) {
  shuffle_records(numbers(50'000), {}, Random(1))->next();
  EXPECT_EQ(reads_, ShuffleOptions().start.records);
}

int32_t prepare_number(const Record& record, int64_t index, std::span<float> image) {
  std::ranges::fill(image, index);
  return std::stoi(record.bytes);
}

TEST_F(Prefetch, KeepsTheOrderAcrossEpochsAndStaysWithinItsBuffers) {
  const auto source = prefetch_batches(kShape, numbers(7), prepare_number, 5);
  for (int64_t first = 0; first < 400; first += kShape.examples) {
    const Batch batch = source->next();
    EXPECT_LE(reads_, first + kPrefetchBuffers * kShape.examples);
    for (int64_t row = 0; row < kShape.examples; ++row) {
      ASSERT_EQ(batch.labels[row], (first + row) % 7);
      ASSERT_THAT(copy_of(batch.images.subspan(row * kShape.image_values(), kShape.image_values())),
                  Each(first + row));
    }
  }
}

TEST_F(Prefetch, ThrowsTheEarliestFailureWhenItsBatchIsDue) {
  std::latch later_one_is_failing(1);
  const auto prepare = [&](const Record& record, int64_t index, std::span<float> image) {
    if (index == 5) {
      later_one_is_failing.wait();
      throw RunError("earlier");
    }
    if (index == 7) {
      later_one_is_failing.count_down();
      throw RunError("later");
    }
    return prepare_number(record, index, image);
  };
  const auto source = prefetch_batches(kShape, numbers(100), prepare, 2);
  EXPECT_THAT(copy_of(source->next().labels), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT([&] { source->next(); }, fails_saying("earlier"));
  EXPECT_THAT([&] { source->next(); }, fails_saying("earlier"));
}

TEST_F(Prefetch, StopsWithoutBeingUsed) {
  for (int trial = 0; trial < 20; ++trial) {
    prefetch_batches(kShape, numbers(100), prepare_number, 4).reset();
    EXPECT_LE(reads_, kPrefetchBuffers * kShape.examples);
  }
}

TEST_F(ImageNet, DependsOnTheSeedButNotOnTheThreads) {
  folder_.write("train-0-of-2", imagenet_shard(9));
  folder_.write("train-1-of-2", imagenet_shard(6, 10));
  const std::vector<float> values = take(*imagenet(1), 12);
  for (const int threads : {0, 3, 1000}) {
    EXPECT_EQ(take(*imagenet(threads), 12), values);
  }
  EXPECT_NE(take(*imagenet(1, /*seed=*/2), 12), values);
}

TEST_F(ImageNet, FillsABatchFromFewerExamplesScaledToPlusAndMinusOne) {
  folder_.write("train-0-of-1", tfrecord(imagenet_example(make_jpeg({.colour = {0}}), 0)) +
                                    tfrecord(imagenet_example(make_jpeg({.colour = {255}}), 2)));
  const auto source = imagenet();
  const Batch batch = source->next();
  ASSERT_THAT(copy_of(batch.labels), UnorderedElementsAre(0, 0, 2, 2));
  for (size_t i = 0; i < batch.images.size(); ++i) {
    ASSERT_NEAR(batch.images[i], batch.labels[i / kShape.image_values()] - 1, 1e-6);
  }
}

TEST_F(ImageNet, DamageNamesItsRecord) {
  const std::string sound = imagenet_shard(2);
  const std::string place = formatted("train-0-of-1', record 3 at byte {}", sound.size());
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"cut", "the file ends inside"},
      {tfrecord("\xFF"), "not a valid protocol buffer"},
      {tfrecord(imagenet_example(make_jpeg(), 1001)), "label is 1001"},
      {tfrecord(imagenet_example(make_jpeg().substr(0, 300), 1)), "ends early"},
  };
  for (const auto& [damaged, cause] : cases) {
    folder_.write("train-0-of-1", sound + damaged);
    EXPECT_THAT([&] { imagenet()->next(); }, fails_saying(place, cause));
  }
}

TEST_F(ImageNet, NamesAFolderWithoutRecords) {
  folder_.write("train-0-of-1", "");
  EXPECT_THAT([&] { imagenet()->next(); }, fails_saying(folder_.path().string(), "no records"));
}

TEST_F(ImageNet, CountsItsShuffleBufferUpToTheLimit) {
  const auto shard = folder_.write("train-0-of-1", "");
  const auto bytes_with_shard_of = [&](int64_t size) {
    std::filesystem::resize_file(shard, size);
    return imagenet_source_bytes(kShape, {.folder = folder_.path(), .threads = 1});
  };
  const int64_t without_data = bytes_with_shard_of(0);
  EXPECT_EQ(bytes_with_shard_of(1000), without_data + 1000);
  EXPECT_EQ(bytes_with_shard_of(int64_t{3} << 30), without_data + ShuffleOptions().full.bytes);
}

TEST_F(Files, SizesOfTheLargestBatchDoNotOverflow) {
  folder_.write("train-0-of-1", "");
  const BatchShape huge = {.examples = int64_t{1} << 31, .side = 331, .classes = 1001};
  const int64_t one_batch = (int64_t{1} << 31) * (331 * 331 * 12 + 4);
  EXPECT_EQ(synthetic_source_bytes(huge), one_batch);
  EXPECT_EQ(replay_source_bytes(huge), one_batch);
  EXPECT_GT(imagenet_source_bytes(huge, {.folder = folder_.path()}), kPrefetchBuffers * one_batch);
}

}  // namespace
}  // namespace cnnbench
