// Data sets as their owners lay them out.

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "formats/damage.h"
#include "input/data_files.h"
#include "input/data_folder.h"
#include "input/draining.h"
#include "input/sample_data.h"
#include "input/tools/convert.h"

namespace cnnbench::input {
namespace {

using enum Split;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Layouts : public DataFolder {
 protected:
  void start_afresh(const std::vector<std::string>& names, const std::string& contents = "") const {
    std::filesystem::remove_all(folder_.path());
    touch(names, contents);
  }

  std::vector<int32_t> first_labels(Split split, int64_t count, const PipelineOptions& options = {}) const {
    return copy_of(input(split, options)
                       .open({.examples = count, .side = 32, .classes = options.dataset->classes})
                       ->next()
                       .values<int32_t>(kLabelsFeed));
  }
};

TEST_F(Layouts, EveryShardOfThePatternIsRead) {
  touch({"train-0-of-2", "train-0-of-2-copy-1", "train-1-of-2.rec", "train-1-of-2 (1)", "train-a-of-b"},
        imagenet_shard(1));
  EXPECT_THAT(found().files, SizeIs(5));
  EXPECT_THAT(found().faults, IsEmpty());
  EXPECT_THAT(found().notes, ElementsAre(HasSubstr("2 of the 5 files repeat")));
}

TEST_F(Layouts, WhatIsNoShardOfItsOwnIsLeftOutByName) {
  touch({"train-0-of-2", "train-0-of-2.gz", "train-1-of-2.part", "train-0-of-2.idx"}, imagenet_shard(1));
  EXPECT_THAT(listed(), ElementsAre("train-0-of-2"));
  EXPECT_THAT(found().notes, ElementsAre(HasSubstr("train-0-of-2.gz"), HasSubstr("train-1-of-2.part")));
  EXPECT_THAT(found().faults, ElementsAre(HasSubstr("missing is number 1")));
  touch({"train-0-of-2.gz"}, imagenet_shard(1, 7));
  EXPECT_THAT(found().files, SizeIs(2));
}

TEST_F(Layouts, MissingAndMixedFilesAreFaults) {
  for (const auto& whole :
       std::vector<std::vector<std::string>>{{"train-1-of-2", "train-2-of-2"},
                                             {"train-cats-0-of-1", "train-dogs-0-of-2", "train-dogs-1-of-2"},
                                             {"data_batch_1.bin"}}) {
    start_afresh(whole);
    EXPECT_THAT(found().faults, IsEmpty()) << whole.front();
    EXPECT_THAT(found().files, SizeIs(whole.size()));
  }
  start_afresh({"train-0-of-1", "train-0-of-2", "train-1-of-2"});
  EXPECT_THAT(found().faults, ElementsAre(HasSubstr("mixes sets of 1 and 2")));
  start_afresh({"train-0-of-999999999999"});
  EXPECT_THAT(found().faults, ElementsAre(HasSubstr("only 1 of the 999999999999")));
  start_afresh({"data_batch_1.bin", "data_batch_3.bin"});
  EXPECT_THAT(found().faults, ElementsAre(HasSubstr("only 2 of the batch files 1 to 3")));
}

std::string tfds_record(int64_t label) {
  return formats::tfrecord(formats::strings_feature("image", {make_jpeg()}) +
                           formats::integers_feature("label", {label}));
}

TEST_F(Layouts, TensorFlowDatasetsCountFromZero) {
  const std::string version = "imagenet2012/5.1.0/";
  touch({version + "imagenet2012-train.tfrecord-00000-of-00001"}, tfds_record(0));
  touch({version + "imagenet2012-test.tfrecord-00000-of-00001"}, tfds_record(-1));
  touch({version + "label.labels.txt"}, "n1\r\nn2\r\n\r\n");
  EXPECT_THAT(first_labels(kTraining, 1), ElementsAre(1));
  EXPECT_THAT(found().classes, ElementsAre("n1", "n2"));
  EXPECT_THAT([&] { found(kValidation); }, formats::fails_saying("no validation split"));
  touch({version + "imagenet2012-validation.tfrecord-00000-of-00001"}, tfds_record(999) + tfds_record(1));
  EXPECT_THAT(first_labels(kValidation, 2), ElementsAre(1000, 2));
  touch({version + "imagenet2012-validation.tfrecord-00000-of-00001"}, tfds_record(-1));
  EXPECT_THAT([&] { first_labels(kValidation, 1); }, formats::fails_saying("label is -1"));
}

TEST_F(Layouts, TensorFlowDatasetsCifarHasCifarsLabels) {
  touch({"cifar10-train.tfrecord-00000-of-00001", "cifar10-test.tfrecord-00000-of-00001"},
        tfds_record(0) + tfds_record(9));
  const Dataset* cifar = find_dataset("cifar10");
  EXPECT_EQ(recognise_dataset(folder_.path()), cifar);
  EXPECT_THAT(first_labels(kValidation, 2, {.dataset = cifar}), ElementsAre(0, 9));
  start_afresh({"cifar10_1-test.tfrecord-00000-of-00001"}, tfds_record(0) + tfds_record(9));
  EXPECT_THAT(first_labels(kValidation, 2, {.dataset = cifar}), ElementsAre(0, 9));
}

TEST_F(Layouts, OtherFormatsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"data/train-00000-of-00002.parquet", "Parquet"},
      {"imagenet1k-train-0000.tar", "WebDataset"},
      {"train/000001.tar", "WebDataset"},
      {"train/data-00000-of-00001.arrow", "Arrow"},
      {"mnist-train.array_record-00000-of-00001", "ArrayRecord"},
      {"train.rec", "RecordIO"},
      {"train_lmdb/data.mdb", "LMDB"},
      {"ILSVRC2012_img_train.tar", "Unpack"},
      {"flowers.zip", "archive"}};
  for (const auto& [file, format] : cases) {
    start_afresh({file}, "other contents");
    EXPECT_THAT([&] { found(); }, formats::fails_saying(file, format));
  }
  start_afresh({"data/train-00000-of-00002.parquet", "assets/banner.png"}, "other contents");
  EXPECT_THAT([&] { found(); }, formats::fails_saying("Parquet"));
  start_afresh({"train/n01/1.jpg", "train/n01.tar", "train/n02.tar"});
  EXPECT_THAT(found().faults, ElementsAre(HasSubstr("shift: n02.tar.")));
}

TEST_F(Layouts, SplitsAreFoundInAnySpellingAndAtAnyDepth) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"Train", "Test"},
      {"TRAIN", "VAL"},
      {"training_set", "test_set"},
      {"seg_train/seg_train", "seg_test/seg_test"},
      {"train2017", "val2017"},
      {"ILSVRC2012_img_train", "ILSVRC2012_img_val"},
      {"Training", "Testing"},
      {"trainset", "eval"},
      {"TrainData", "dev"},
      {"pets_train", "pets_test"},
      {"pets/pets/train", "pets/pets/valid"},
      {"train/images", "val/images"},
      {"ILSVRC/Data/CLS-LOC/train", "ILSVRC/Data/CLS-LOC/val"}};
  for (const auto& [training, validation] : cases) {
    start_afresh({training + "/cat/1.jpg", training + "/dog/2.jpg", validation + "/dog/3.jpg",
                  "ILSVRC/Annotations/train/cat/1.xml"});
    EXPECT_THAT(listed(), ElementsAre(training + "/cat/1.jpg=1", training + "/dog/2.jpg=2"));
    EXPECT_THAT(listed(kValidation), ElementsAre(validation + "/dog/3.jpg=2"));
  }
  start_afresh({"pets/pets/cat/1.jpg", "pets/pets/dog/2.jpg"});
  EXPECT_THAT(found().classes, ElementsAre("cat", "dog"));
}

TEST_F(Layouts, AClassMayBeNamedLikeASplit) {
  const std::vector<std::vector<std::string>> cases = {
      {"car/1.jpg", "train/2.jpg"},
      {"bullet_train/1.jpg", "test_tube/2.jpg", "train/3.jpg"},
      {"bus/images/1.jpg", "car/images/2.jpg", "train/images/3.jpg"},
      {"bus/city/1.jpg", "car/van/2.jpg", "train/diesel/3.jpg", "train/steam/4.jpg"},
      {"invalid/1.jpg", "valid/2.jpg"},
      {"train/car/1.jpg", "train/train/2.jpg"}};
  for (const std::vector<std::string>& names : cases) {
    start_afresh(names);
    EXPECT_THAT(found().files, SizeIs(names.size())) << names.front();
    EXPECT_EQ(found().files[1].label, 2) << names.front();
    EXPECT_THAT(found().notes, IsEmpty()) << names.front();
  }
}

TEST_F(Layouts, WhatHasTwoMeaningsIsRefused) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"train/1.jpg"}, "no class folders"},
      {{"Train/1.jpg", "Test/2.jpg"}, "no class folders"},
      {{"cat/1.jpg", "dog/2.jpg", "test/3.jpg"}, "named like a split"},
      {{"car/1.jpg", "pets/train/cat/2.jpg"}, "pets' looks like a data set"},
      {{"cat/Train/1.jpg", "dog/Train/2.jpg"}, "cat' looks like a data set"},
      {{"cat/1.jpg", "dog/2.jpg", "pets/cat/1.jpg", "pets/dog/2.jpg"}, "pets' looks like a data set"},
      {{"lernen/cat/1.jpg", "lernen/dog/2.jpg", "pruefen/cat/3.jpg", "pruefen/dog/4.jpg"}, "may be splits"},
      {{"train1/cat/1.jpg", "train2/cat/2.jpg"}, "the same split"},
      {{"bus/1.jpg", "car/2.jpg", "train/diesel/3.jpg", "train/steam/4.jpg"}, "may be a split"}};
  for (const auto& [names, cause] : cases) {
    start_afresh(names);
    EXPECT_THAT([&] { found(); }, formats::fails_saying(cause));
  }
}

TEST_F(Layouts, AnUnlabelledTestSplitIsNoValidationSplit) {
  for (const char* image : {"test/3.jpg", "test/unknown/3.jpg"}) {
    start_afresh({"train/cat/1.jpg", "train/dog/2.jpg", image});
    EXPECT_FALSE(look_for_data_files(folder_.path(), kValidation)) << image;
  }
}

TEST_F(Layouts, KagglesImageNetHasItsLabelsInAListOrInAnnotations) {
  const std::string images = "ILSVRC/Data/CLS-LOC/";
  touch({images + "train/n1/1.JPEG", images + "train/n2/2.JPEG", images + "val/v_1.JPEG",
         images + "val/v_2.JPEG", images + "test/t.JPEG"});
  const auto right = ElementsAre(images + "val/v_1.JPEG=2", images + "val/v_2.JPEG=1");
  EXPECT_THAT([&] { found(kValidation); }, formats::fails_saying("LOC_val_solution.csv"));
  touch({"ILSVRC/Annotations/CLS-LOC/val/v_1.xml"},
        "<owner><name>me</name></owner><object>\n<name>n2</name></object>");
  touch({"ILSVRC/Annotations/CLS-LOC/val/v_2.xml"}, "<object><name>n1</name></object>");
  EXPECT_THAT(listed(kValidation), right);
  std::filesystem::remove_all(folder_.path() / "ILSVRC/Annotations");
  const std::string padding(2'500'000, ' ');  // as large as the real list
  for (const std::string& list :
       {"ImageId,PredictionString\nv_2,n1 1 2 3 4 n1 5 6 7 8" + padding + "\nv_1,n2 1 2 3 4\nv_3,n1\n",
        std::string("\xEF\xBB\xBF\"v_1\";\"n2 1 2 3 4\"\r\n\r\n7;v_2;n1"),
        std::string("n2 1 2 3 4,v_1\nn1 1 2 3 4,v_2\n")}) {
    touch({"LOC_val_solution.csv"}, list);
    EXPECT_THAT(listed(kValidation), right);
    EXPECT_THAT(find_data_files(folder_.path() / images, kValidation).files, SizeIs(2));
  }
  for (const auto& [list, cause] :
       {std::pair("v_1,n2\n", "no class for the image 'v_2.JPEG'"), std::pair("v_1,n2\nv_1,n1\n", "line 2"),
        std::pair("v_1,n2\nv_2,n9\n", "class 'n9'")}) {
    touch({"LOC_val_solution.csv"}, list);
    EXPECT_THAT([&] { found(kValidation); }, formats::fails_saying(cause));
  }
}

TEST_F(Layouts, KagglesImagesAreFoundBehindItsManyAnnotations) {
  const std::string images = "ILSVRC/Data/CLS-LOC/train/";
  touch({images + "n1/1.JPEG", images + "n2/2.JPEG"});
  for (int i = 0; i < 100; ++i) {
    touch({formatted("ILSVRC/Annotations/CLS-LOC/train/n0/{}.xml", i)});
  }
  for (int i = 1; i < 300; ++i) {
    std::filesystem::create_symlink("n0",
                                    folder_.path() / formatted("ILSVRC/Annotations/CLS-LOC/train/n{}", i));
  }
  EXPECT_THAT(listed(), ElementsAre(images + "n1/1.JPEG=1", images + "n2/2.JPEG=2"));
  EXPECT_TRUE(has_training_split(folder_.path()));
  EXPECT_FALSE(has_training_split(folder_.path() / images));
}

TEST_F(Layouts, ADamagedListGivesLabelsOfTheClassesOrAnError) {
  touch({"train/n1/1.jpg", "train/n2/2.jpg", "val/a.jpg", "val/b.jpg"});
  Random random(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::ofstream(folder_.path() / "LOC_val_solution.csv")
        << formats::mutate("ImageId,Prediction\na,n2 1 2\nb,n1 3 4\n", random);
    formats::is_refused([&] { EXPECT_THAT(listed(kValidation), ElementsAre("val/a.jpg=2", "val/b.jpg=1")); });
  }
}

TEST_F(Layouts, TinyImageNetIsRead) {
  touch({"tiny/train/n1/images/1.JPEG", "tiny/train/n1/n1_boxes.txt", "tiny/train/n2/images/2.JPEG",
         "tiny/val/images/val_0.JPEG", "tiny/test/images/test_0.JPEG", "tiny/wnids.txt"});
  touch({"tiny/val/val_annotations.txt"}, "val_0.JPEG\tn2\t0\t32\t44\t62\n");
  EXPECT_THAT(listed(), ElementsAre("tiny/train/n1/images/1.JPEG=1", "tiny/train/n2/images/2.JPEG=2"));
  EXPECT_THAT(listed(kValidation), ElementsAre("tiny/val/images/val_0.JPEG=2"));
}

TEST_F(Layouts, ANumberedFolderGetsTheLabelOfItsPlace) {
  const std::vector<std::pair<std::vector<int>, std::vector<int64_t>>> cases = {
      {{0, 2, 10, 999}, {1, 3, 11, 1000}},
      {{2, 10}, {3, 11}},
      {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}},
      {{7, 1000}, {7, 1000}},
      {{999, 2019, 10000}, {1, 2, 3}}};
  for (const auto& [numbers, labels] : cases) {
    start_afresh({});
    std::vector<std::string> expected;
    for (size_t i = 0; i < numbers.size(); ++i) {
      touch({formatted("val/{}/a.jpg", numbers[i])});
      expected.push_back(formatted("val/{}/a.jpg={}", numbers[i], labels[i]));
    }
    EXPECT_THAT(listed(kValidation), testing::UnorderedElementsAreArray(expected));
  }
}

TEST_F(Layouts, OnlyPlainlyHeldOutFoldersAreEvaluatedWhole) {
  touch({"v2/0/a.jpg", "v2/10/b.jpg", "pets/cat/1.jpg", "pets/dog/2.jpg", "val/cat/1.jpg", "val/dog/2.jpg"});
  EXPECT_EQ(find_evaluation_files(folder_.path() / "v2").files.back().label, 11);
  EXPECT_THAT(find_evaluation_files(folder_.path() / "val/").files, SizeIs(2));
  EXPECT_THAT([&] { find_evaluation_files(folder_.path() / "pets"); },
              formats::fails_saying("no validation split"));
}

TEST_F(Layouts, AListOfNamesGivesTheLabels) {
  touch({"val/dog/1.jpg"}, make_jpeg());
  EXPECT_THAT(first_labels(kValidation, 1, {.class_names = {"cat", "dog"}}), ElementsAre(2));
  EXPECT_THAT([&] { input(kValidation, {.class_names = {"cat", "emu"}}); },
              formats::fails_saying("class 'dog'", "cat, emu"));
  start_afresh({"val/41/1.jpg"}, make_jpeg());
  EXPECT_THAT(first_labels(kValidation, 1, {.class_names = std::vector<std::string>(1000, "n01")}),
              ElementsAre(42));
}

TEST_F(Layouts, AnotherProgramsLabelsFileNamesNoClasses) {
  touch({"train-0-of-1"}, imagenet_shard(1));
  touch({"labels.txt"}, "0:daisy\n1:rose\n");
  EXPECT_THAT(found().classes, IsEmpty());
}

TEST_F(Layouts, FoldersAreCifar10ByTheirClassesAndTheirSize) {
  for (const int64_t side : {32, 64}) {
    for (const std::string name :
         {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"}) {
      touch({"train/" + name + "/1.jpg"}, make_jpeg({.size = {.width = side, .height = side}}));
    }
    EXPECT_EQ(recognise_dataset(folder_.path())->name, side == 32 ? "cifar10" : "imagenet");
  }
  EXPECT_EQ(recognise_dataset(folder_.path() / "absent"), nullptr);
}

class Counting : public DataFolder {
 protected:
  // Shards of `records` empty records each, which are links to one file.
  ExampleCount count(int64_t present, int64_t total, int64_t records, int64_t standard_size) const {
    std::filesystem::remove_all(folder_.path());
    const std::string record = formats::tfrecord("");
    std::string contents;
    for (int64_t i = 0; i < records; ++i) {
      contents += record;
    }
    const std::filesystem::path shard = folder_.write("shard", contents);
    for (int64_t i = 0; i < present; ++i) {
      std::filesystem::create_symlink(shard, folder_.path() / formatted("train-{:05}-of-{:05}", i, total));
    }
    return count_examples(found(), standard_size);
  }
};

TEST_F(Counting, IsExactForSmallSplitsAndForTheStandardOne) {
  using testing::FieldsAre;
  EXPECT_THAT(count(40, 40, 100, 1'281'167), FieldsAre(4000, false));
  EXPECT_THAT(count(1024, 1024, 1251, 1'281'167), FieldsAre(1'281'167, false));
  EXPECT_THAT(count(1023, 1024, 1251, 1'281'167), FieldsAre(1023 * 1251, true));
  EXPECT_THAT(count(1024, 1024, 600, 1'281'167), FieldsAre(1024 * 600, true));
  EXPECT_THAT(count(128, 128, 390, 50'000), FieldsAre(128 * 390, false));
}

TEST_F(Counting, KnowsImageNetsValidationShardsFromAFewOfThem) {
  const std::string record = formats::tfrecord(std::string(8000, 'x'));
  std::string contents;
  for (int i = 0; i < 390; ++i) {
    contents += record;
  }
  const std::filesystem::path shard = folder_.write("shard", contents);
  for (int i = 0; i < 128; ++i) {
    std::filesystem::create_symlink(shard, folder_.path() / formatted("validation-{:05}-of-00128", i));
  }
  EXPECT_THAT(count_examples(found(kValidation), 50'000), testing::FieldsAre(50'000, false));
}

using Stagings = DataFolder;

TEST_F(Stagings, AreOneAtATime) {
  Staging first(folder_.path());
  write_file(first.add("train-0-of-1"), "first");
  EXPECT_THAT([&] { const Staging second(folder_.path()); }, formats::fails_saying("another conversion"));
  first.publish();
  EXPECT_EQ(read_file_if_present(folder_.path() / "train-0-of-1"), "first");
}

TEST_F(Stagings, PublishAllOrNothingAndReplaceNothing) {
  Staging staging(folder_.path());
  write_file(staging.add("train-0-of-2"), "ours");
  const std::filesystem::path second = staging.add("train-1-of-2");
  EXPECT_THAT([&] { staging.publish(); }, formats::fails_saying("train-1-of-2", "No such file"));
  write_file(second, "ours");
  touch({"train-1-of-2"}, "theirs");
  EXPECT_THAT([&] { staging.publish(); }, formats::fails_saying("train-1-of-2", "exists"));
  EXPECT_THAT(listed(), ElementsAre("train-1-of-2"));
  EXPECT_EQ(read_file_if_present(folder_.path() / "train-1-of-2"), "theirs");
}

TEST_F(Stagings, ClearOnlyTheShardsOfADeadConversionOnThisHost) {
  touch({".unfinished/train-0-of-9", ".unfinished/notes"});
  touch({".unfinished/.lock"}, "another.host.invalid");
  EXPECT_THAT([&] { const Staging staging(folder_.path()); }, formats::fails_saying("another.host.invalid"));
  EXPECT_TRUE(std::filesystem::exists(folder_.path() / ".unfinished/train-0-of-9"));
  touch({".unfinished/.lock"});
  const Staging staging(folder_.path());
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / ".unfinished/train-0-of-9"));
  EXPECT_TRUE(std::filesystem::exists(folder_.path() / ".unfinished/notes"));
}

}  // namespace
}  // namespace cnnbench::input
