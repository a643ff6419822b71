#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cmath>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "formats/cifar.h"
#include "formats/damage.h"
#include "input/data_folder.h"
#include "input/draining.h"
#include "input/file_input.h"
#include "input/prefetch.h"
#include "input/record_stream.h"
#include "input/sample_data.h"
#include "input/sample_png.h"

namespace cnnbench::input {
namespace {

using enum Split;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::UnorderedElementsAre;

constexpr BatchShape kFileShape = {.examples = 4, .side = 8, .classes = 1001};

using Shards = DataFolder;
using ClassFolders = DataFolder;
using CifarBatches = DataFolder;
using Pipeline = DataFolder;

TEST_F(Shards, AreFoundAmongStrayFiles) {
  touch({"train-1-of-2.tfrecord", "train-0-of-2", "train-0-of-2.idx", "train-list-of-files",
         "validation-0-of-1", ".train-0-of-2.crc", "old/train-0-of-1", "train/cat/1.jpg"},
        "abc");
  EXPECT_THAT(listed(), ElementsAre("train-0-of-2", "train-1-of-2.tfrecord"));
  EXPECT_EQ(input().data().bytes(), 6);
}

TEST_F(Shards, MayLieInSubfolders) {
  touch({"train/train-0-of-1", "val/validation-0-of-1"});
  EXPECT_THAT(listed(), ElementsAre("train/train-0-of-1"));
  EXPECT_THAT(listed(kValidation), ElementsAre("val/validation-0-of-1"));
}

TEST_F(Shards, MustExistAndBeFiles) {
  const auto listing = [&] { input(); };
  EXPECT_THAT([&] { find_data_files(folder_.path() / "absent", kTraining); },
              formats::fails_saying("absent", "--data_dir"));
  EXPECT_THAT(listing, formats::fails_saying(folder_.path().string(), "train-*-of-*"));
  ASSERT_EQ(mkfifo((folder_.path() / "train-2-of-3").c_str(), 0600), 0);
  EXPECT_THAT(listing, formats::fails_saying("train-2-of-3", "a pipe"));
  std::filesystem::create_directory(folder_.path() / "train-1-of-3");
  EXPECT_THAT(listing, formats::fails_saying("train-1-of-3", "a folder"));
  std::filesystem::create_symlink("nowhere", folder_.path() / "train-0-of-3");
  EXPECT_THAT(listing, formats::fails_saying("train-0-of-3", "No such file"));
  EXPECT_THAT([&] { input(kValidation); }, formats::fails_saying("validation-*-of-*"));
}

TEST_F(Shards, AreReadInRotationInANewOrderEachEpoch) {
  for (const std::string name : {"a", "b", "c", "d"}) {
    folder_.write("train-" + name + "-of-5", formats::tfrecord(name + "1") + formats::tfrecord(name + "2"));
  }
  touch({"train-0-of-5"});
  const auto stream = input(kTraining, {.cycle_length = 2}).read_records();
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

TEST_F(ClassFolders, AreNumberedByTheTrainingSplit) {
  touch({"train/dog/1.JPG", "train/cat/deep/2.png", "train/cat/Thumbs.db", "train/cat/._2.png",
         "train/notes.txt", "train/.ipynb_checkpoints/3.jpg", "val/dog/4.jpeg"});
  touch({"train/dog/no suffix"}, make_jpeg());
  EXPECT_THAT(listed(), ElementsAre("train/cat/deep/2.png=1", "train/dog/1.JPG=2", "train/dog/no suffix=2"));
  EXPECT_THAT(listed(kValidation), ElementsAre("val/dog/4.jpeg=2"));
  touch({"val/emu/5.jpg"});
  EXPECT_THAT([&] { listed(kValidation); }, formats::fails_saying("val/emu", "same classes"));
}

TEST_F(ClassFolders, WithoutSplitsAreForTraining) {
  touch({"b/1.jpg", "a/2.jpg"});
  EXPECT_THAT(listed(), ElementsAre("a/2.jpg=1", "b/1.jpg=2"));
  EXPECT_THAT([&] { listed(kValidation); }, formats::fails_saying("no validation split"));
}

TEST_F(ClassFolders, RefuseLoopsAndTooManyClasses) {
  for (int label = 1; label <= 11; ++label) {
    touch({formatted("{}/1.jpg", label)});
  }
  EXPECT_THAT([&] { input(kTraining, {.dataset = find_dataset("cifar10")}); },
              formats::fails_saying("11 classes"));
  std::filesystem::create_directory_symlink(".", folder_.path() / "1/again");
  EXPECT_THAT([&] { listed(); }, formats::fails_saying("link that loops"));
}

TEST_F(ClassFolders, FeedAnyFormatAndNameABrokenFile) {
  touch({"a/1.JPEG"}, make_png({}));
  touch({"b/1.png"}, make_jpeg());
  EXPECT_THAT(copy_of(input().open(kFileShape)->next().values<int32_t>(kLabelsFeed)),
              UnorderedElementsAre(1, 1, 2, 2));
  touch({"b/2.gif"}, "GIF89a");
  EXPECT_THAT([&] { input().open(kFileShape)->next(); },
              formats::fails_saying("b/2.gif': the image is a GIF"));
}

// Red counts the columns, green the rows, and blue is 255.
std::string cifar_record(char label) {
  std::string record(1 + formats::kCifarImageBytes, '\xFF');
  record[0] = label;
  for (int pixel = 0; pixel < 1024; ++pixel) {
    record[1 + pixel] = static_cast<char>(pixel % 32);
    record[1 + 1024 + pixel] = static_cast<char>(pixel / 32);
  }
  return record;
}

constexpr BatchShape kCifarShape = {.examples = 4, .side = 32, .classes = 11};

int level_at(const Batch& batch, int64_t row, int64_t y, int64_t x, int64_t channel) {
  return static_cast<int>(
      std::lround((batch.values<float>(kImagesFeed)[((row * 32 + y) * 32 + x) * 3 + channel] + 1) * 127.5));
}

TEST_F(CifarBatches, AreRecognisedWhereTheArchivePutsThem) {
  touch({"cifar-10-batches-bin/data_batch_1.bin", "cifar-10-batches-bin/data_batch_2.bin.md5",
         "cifar-10-batches-bin/test_batch.bin", "cifar-10-batches-bin/batches.meta.txt"});
  EXPECT_THAT(listed(), ElementsAre("cifar-10-batches-bin/data_batch_1.bin"));
  EXPECT_THAT(listed(kValidation), ElementsAre("cifar-10-batches-bin/test_batch.bin"));
  EXPECT_EQ(recognise_dataset(folder_.path()), find_dataset("cifar10"));
  EXPECT_THAT([&] { input(); }, formats::fails_saying("--data_name=cifar10"));
}

TEST_F(CifarBatches, AreEvaluatedInOrderAndUnchanged) {
  touch({"test_batch.bin"}, cifar_record(7) + cifar_record(0) + cifar_record(3));
  const auto source =
      input(kValidation, {.dataset = find_dataset("cifar10"), .recipe = {.distortions = true}})
          .open(kCifarShape);
  const Batch batch = source->next();
  EXPECT_THAT(copy_of(batch.values<int32_t>(kLabelsFeed)), ElementsAre(7, 0, 3, 0));
  EXPECT_EQ(batch.padding, 1);
  EXPECT_THAT(
      (std::vector{level_at(batch, 2, 31, 5, 0), level_at(batch, 2, 31, 5, 1), level_at(batch, 2, 31, 5, 2)}),
      ElementsAre(5, 31, 255));
}

TEST_F(CifarBatches, AreShiftedByUpToFourAndMirroredWithDistortions) {
  touch({"data_batch_1.bin"}, cifar_record(1));
  const auto source = input(kTraining, {.dataset = find_dataset("cifar10"), .recipe = {.distortions = true}})
                          .open(kCifarShape);
  std::set<int> moves_down;
  std::set<std::pair<int, bool>> moves_across;
  for (int step = 0; step < 60; ++step) {
    const Batch batch = source->next();
    for (int64_t row = 0; row < kCifarShape.examples; ++row) {
      const bool mirrored = level_at(batch, row, 16, 16, 0) < level_at(batch, row, 16, 15, 0);
      const int across = level_at(batch, row, 16, mirrored ? 15 : 16, 0) - 16;
      const int down = level_at(batch, row, 16, 16, 1) - 16;
      moves_down.insert(down);
      moves_across.emplace(across, mirrored);
      ASSERT_EQ(level_at(batch, row, 0, 16, 2), down < 0 ? 0 : 255);
      ASSERT_EQ(level_at(batch, row, 16, mirrored ? 31 : 0, 2), across < 0 ? 0 : 255);
    }
  }
  EXPECT_THAT(moves_down, ElementsAre(-4, -3, -2, -1, 0, 1, 2, 3, 4));
  EXPECT_EQ(moves_across.size(), 18);
}

TEST_F(CifarBatches, DamageNamesItsRecord) {
  const auto reading = [&] {
    input(kTraining, {.dataset = find_dataset("cifar10")}).open(kCifarShape)->next();
  };
  touch({"data_batch_1.bin"}, cifar_record(1) + cifar_record(11));
  EXPECT_THAT(reading, formats::fails_saying("data_batch_1.bin', record 2 at byte 3073", "label is 11"));
  touch({"data_batch_1.bin"}, cifar_record(1) + "cut");
  EXPECT_THAT(reading, formats::fails_saying("record 2 at byte 3073", "ends after 3"));
}

TEST_F(Pipeline, DependsOnTheSeedButNotOnThreadsOrGroups) {
  touch({"train-0-of-2"}, imagenet_shard(9));
  touch({"train-1-of-2"}, imagenet_shard(6, 10));
  const auto values = [&](int threads, int64_t group, uint64_t seed) {
    const PipelineOptions options{.recipe = {.resize = ResizeMethod::kRoundRobin, .distortions = true},
                                  .threads = threads,
                                  .batches_per_group = group};
    return take(*input(kTraining, options, seed).open(kFileShape), 12);
  };
  for (const int threads : {0, 3, 1000}) {
    EXPECT_EQ(values(threads, 1 + threads % 7, 1), values(1, 1, 1));
  }
  EXPECT_NE(values(1, 1, 2), values(1, 1, 1));
}

// Row i must be all `black` if its label is 0, and all `white` otherwise.
void expect_black_and_white(const Batch& batch, const std::vector<float>& black,
                            const std::vector<float>& white) {
  ASSERT_THAT(copy_of(batch.values<int32_t>(kLabelsFeed)), UnorderedElementsAre(0, 0, 1, 1));
  for (size_t i = 0; i < batch.values<float>(kImagesFeed).size(); ++i) {
    ASSERT_NEAR(
        batch.values<float>(kImagesFeed)[i],
        (batch.values<int32_t>(kLabelsFeed)[i / kFileShape.image_values()] == 0 ? black : white)[i % 3],
        1e-3);
  }
}

TEST_F(Pipeline, KeepsBlackAndWhiteThroughEveryResizeMethodAndPreprocessor) {
  using enum ResizeMethod;
  touch({"train-0-of-1", "validation-0-of-1"},
        formats::tfrecord(imagenet_example(make_jpeg({.colour = {0}}), 0)) +
            formats::tfrecord(imagenet_example(make_jpeg({.colour = {255}}), 1)));
  for (const Split split : {kTraining, kValidation}) {
    for (const ResizeMethod method : {kNearest, kBilinear, kBicubic, kArea, kRoundRobin}) {
      const auto open = [&](Preprocessor preprocessor) {
        return input(split, {.recipe = {.preprocessor = preprocessor, .resize = method}, .pad_passes = false})
            .open(kFileShape);
      };
      expect_black_and_white(open(Preprocessor::kDefault)->next(), {-1, -1, -1}, {1, 1, 1});
      for (const Preprocessor preprocessor : {Preprocessor::kMlPerf, Preprocessor::kOfficialModels}) {
        expect_black_and_white(open(preprocessor)->next(), {-123.68F, -116.78F, -103.94F},
                               {131.32F, 138.22F, 151.06F});
      }
    }
  }
}

TEST_F(Pipeline, DistortsColoursOnlyInTrainingWithTheDefaultRecipe) {
  touch({"train-0-of-1", "validation-0-of-1"}, formats::tfrecord(imagenet_example(make_jpeg(), 1)));
  const auto changes = [&](Split split, Preprocessor preprocessor) {
    const auto values = [&](bool distortions) {
      return take(*input(split, {.recipe = {.preprocessor = preprocessor, .distortions = distortions}})
                       .open(kFileShape),
                  1);
    };
    return !testing::Value(values(true), testing::Pointwise(FloatNear(0.01), values(false)));
  };
  EXPECT_TRUE(changes(kTraining, Preprocessor::kDefault));
  EXPECT_TRUE(changes(kTraining, Preprocessor::kMlPerf));
  EXPECT_FALSE(changes(kTraining, Preprocessor::kOfficialModels));
  EXPECT_FALSE(changes(kValidation, Preprocessor::kDefault));
}

TEST_F(Pipeline, EvaluatesInTheOrderOfTheRotation) {
  touch({"validation-0-of-2"}, imagenet_shard(2, 1));
  touch({"validation-1-of-2"}, imagenet_shard(4, 11));
  const auto source = input(kValidation).open(kFileShape);
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_THAT(copy_of(source->next().values<int32_t>(kLabelsFeed)), ElementsAre(1, 11, 2, 12));
    EXPECT_THAT(copy_of(source->next().values<int32_t>(kLabelsFeed)), ElementsAre(13, 14, 0, 0));
  }
}

TEST_F(Pipeline, NeedsNoFilesOnceTheyAreCached) {
  for (const Caching caching : {Caching::kAllRecords, Caching::kFirstRecord}) {
    touch({"a/1.jpg"}, make_jpeg());
    const auto source = input(kTraining, {.caching = caching}).open(kFileShape);
    source->next();
    std::filesystem::remove(folder_.path() / "a/1.jpg");
    take(*source, 2 * kPrefetchBuffers);
    EXPECT_THAT(copy_of(source->next().values<int32_t>(kLabelsFeed)), Each(1));
  }
}

TEST_F(Pipeline, RepeatsItsCachedSampleForAsManyExamplesAsThereAre) {
  touch({"validation-0-of-1"}, imagenet_shard(3, 5));
  const auto source = input(kValidation, {.caching = Caching::kFirstRecord}).open(kFileShape);
  EXPECT_THAT(copy_of(source->next().values<int32_t>(kLabelsFeed)), ElementsAre(5, 5, 5, 0));
}

TEST_F(Pipeline, DamageNamesItsRecord) {
  const std::string sound = imagenet_shard(2);
  const std::string place = formatted("train-0-of-1', record 3 at byte {}", sound.size());
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"cut", "the file ends inside"},
      {formats::tfrecord("\xFF"), "not a valid protocol buffer"},
      {formats::tfrecord(imagenet_example(make_jpeg(), 1001)), "label is 1001"},
      {formats::tfrecord(imagenet_example(make_jpeg().substr(0, 300), 1)), "ends early"},
  };
  for (const auto& [damaged, cause] : cases) {
    touch({"train-0-of-1"}, sound + damaged);
    EXPECT_THAT([&] { input().open(kFileShape)->next(); }, formats::fails_saying(place, cause));
  }
}

TEST_F(Pipeline, NamesAFolderWithoutRecords) {
  touch({"validation-0-of-1"});
  EXPECT_THAT([&] { input(kValidation).open(kFileShape)->next(); },
              formats::fails_saying(folder_.path().string(), "no records"));
}

TEST_F(Pipeline, CountsItsShuffleBufferUpToTheLimitAndItsCacheInFull) {
  const auto shard = folder_.write("train-0-of-1", "");
  const auto bytes_with_shard_of = [&](int64_t size, Caching caching = Caching::kNone) {
    std::filesystem::resize_file(shard, size);
    return input(kTraining, {.caching = caching}).bytes_needed(kFileShape);
  };
  const int64_t without_data = bytes_with_shard_of(0);
  EXPECT_EQ(bytes_with_shard_of(1000), without_data + 1000);
  EXPECT_EQ(bytes_with_shard_of(1000, Caching::kAllRecords), without_data + 2000);
  EXPECT_EQ(bytes_with_shard_of(int64_t{3} << 30), without_data + ShuffleOptions().full.bytes);
}

}  // namespace
}  // namespace cnnbench::input
