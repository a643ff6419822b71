// The data commands, and the input flags from the command line to the network.

#include <gmock/gmock.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands/child_flags.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "formats/cifar.h"
#include "formats/damage.h"
#include "formats/safetensors.h"
#include "input/draining.h"
#include "input/file_input.h"
#include "input/sample_data.h"
#include "run/benchmark.h"
#include "support/temporary_folder.h"

namespace cnnbench::cli {
namespace {

using enum ExitStatus;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Data : public testing::Test {
 protected:
  // Each @ stands for the test's folder.
  std::vector<std::string> words_of(const std::string& line) const {
    std::vector<std::string> words = split(line, ' ');
    for (std::string& word : words) {
      word = join(split(word, '@'), folder_.path().string());
    }
    return words;
  }

  // Leaves both streams in `shown_`.
  void with_console(const std::function<void(const report::Console&)>& use) {
    const auto close = [](std::FILE* file) { std::fclose(file); };
    const std::unique_ptr<std::FILE, decltype(close)> log(std::fopen((folder_.path() / "log").c_str(), "w"),
                                                          close);
    use(report::Console(log.get(), log.get()));
    shown_ = read_file_if_present(folder_.path() / "log").value();
  }

  ExitStatus command(const std::string& line) {
    const std::vector<std::string> words = words_of(line);
    ExitStatus status{};
    with_console([&](const report::Console& console) {
      status = run_command(*find_command(words.front()), std::span(words).subspan(1), console);
    });
    return status;
  }

  run::RunConfig configured(const std::string& line) {
    shown_.clear();
    return flags::configure(parse_flags(words_of("--device=cpu " + line)),
                            [&](const std::string& note) { shown_ += note; });
  }

  void write_images() const {
    for (const char* name : {"train/cat/1.jpg", "train/cat/2.jpg", "train/dog/3.jpg", "val/dog/4.jpg"}) {
      folder_.write(std::string("images/") + name, input::make_jpeg({.noise = 50}));
    }
  }

  TemporaryFolder folder_;
  std::string shown_;
};

TEST_F(Data, ConvertedShardsHoldWhatTheFoldersDo) {
  write_images();
  ASSERT_EQ(command("convert_images @/images @/shards --num_shards=2"), kSuccess);
  EXPECT_THAT(shown_, HasSubstr("train: images 3, classes 2, shards 2"));
  EXPECT_EQ(read_file_if_present(folder_.path() / "shards/labels.txt"), "cat\ndog\n");
  const auto validation = [&](const char* name) {
    return input::take(
        *input::FileInput(folder_.path() / name, input::Split::kValidation, {}, 1).open({2, 8, 1001}), 1);
  };
  EXPECT_EQ(validation("shards"), validation("images"));

  EXPECT_EQ(command("check_data @/shards"), kSuccess);
  EXPECT_THAT(shown_,
              AllOf(HasSubstr("train: TFRecord shards"), HasSubstr("Files:    2\n  Examples: 3"),
                    HasSubstr("2 in use, from 1 to 2, with 1 to 2 examples each"), HasSubstr("48x40")));
  EXPECT_THAT([&] { command("convert_images @/images @/shards"); },
              formats::fails_saying("already holds shards"));
}

TEST_F(Data, AFailedConversionLeavesNoShards) {
  write_images();
  folder_.write("images/val/dog/5.jpg", input::make_jpeg().substr(0, 300));
  EXPECT_THAT([&] { command("convert_images @/images @/shards"); },
              formats::fails_saying("5.jpg", "ends early"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path() / "shards"));
}

TEST_F(Data, CheckListsAllDamage) {
  folder_.write("train-0-of-2", input::imagenet_shard(1) + "cut");
  folder_.write("train-1-of-2",
                formats::tfrecord(input::imagenet_example("junk", 1)) + input::imagenet_shard(2, 1000));
  EXPECT_EQ(command("check_data --data_dir=@"), kFailedRun);
  EXPECT_THAT(shown_,
              AllOf(HasSubstr("Examples: 2"), HasSubstr("Faults:   3"), HasSubstr("0-of-2', record 2"),
                    HasSubstr("neither a JPEG"), HasSubstr("label is 1001"), HasSubstr("validation: none")));
  folder_.write("empty/validation-0-of-1", "");
  EXPECT_EQ(command("check_data @/empty"), kFailedRun);
  EXPECT_THAT(shown_, HasSubstr("no records"));
}

TEST_F(Data, CommandsNeedTheirFolders) {
  for (const char* line : {"check_data", "check_data a --data_dir=b", "time_input", "convert_images a"}) {
    EXPECT_THROW(command(line), UsageError) << line;
  }
}

TEST_F(Data, TimeInputShowsTheStagesThatRun) {
  write_images();
  EXPECT_EQ(command("time_input @/images --stage_seconds=0.01 --batch_size=2 --eval --distortions"),
            kSuccess);
  EXPECT_THAT(shown_,
              AllOf(ContainsRegex("read +[0-9.]+ .*decode +[0-9.]+ .*resize +[0-9.]+ .*pipeline +[0-9.]+ "),
                    Not(HasSubstr("\ndistort")), Not(HasSubstr("\nnetwork")), HasSubstr("The limit is")));
  EXPECT_EQ(command("time_input @/images --stage_seconds=0.01 --batch_size=2 --distortions --model=lenet"),
            kSuccess);
  EXPECT_THAT(shown_, ContainsRegex("\ndistort +[0-9.]+ .*\nnetwork +[0-9.]+ "));
  folder_.write("train-0-of-1", "cut");
  EXPECT_THAT([&] { command("time_input @"); }, formats::fails_saying("record 1"));
}

TEST_F(Data, TheFilesTellTheDataSetExceptInADryRun) {
  folder_.write("imagenet/data_batch_1.bin", std::string(1 + formats::kCifarImageBytes, '\0'));
  folder_.write("cifar10/train-0-of-1", input::imagenet_shard(1));
  EXPECT_EQ(configured("--data_dir=@/imagenet").setup.dataset, "cifar10");
  EXPECT_EQ(configured("--data_dir=@/imagenet --dry_run").setup.dataset, "imagenet");
  EXPECT_EQ(configured("--data_dir=@/cifar10").setup.dataset, "imagenet");
  EXPECT_EQ(configured("--data_dir=@/cifar10 --data_name=cifar10").setup.dataset, "cifar10");
}

TEST_F(Data, TheWordsOfAPathDoNotChooseTheDataSet) {
  for (const std::string name : {"cocoa_beans", "coco", "cifar10", "cifar10-lab/librispeech"}) {
    folder_.write(name + "/ripe/1.jpg", input::make_jpeg());
    folder_.write(name + "/green/1.jpg", input::make_jpeg());
    EXPECT_EQ(configured("--data_dir=@/" + name).setup.dataset, "imagenet") << name;
    EXPECT_EQ(command("check_data @/" + name), kSuccess) << name;
    const flags::ParsedFlags child = parse_flags(words_of("--model=lenet --data_dir=@/" + name));
    EXPECT_NO_THROW(check_child_flags(child.values)) << name;
  }
}

TEST_F(Data, SyntheticIsReadAsNoDataSet) {
  const run::RunConfig config = configured("--data_name=synthetic");
  EXPECT_EQ(config.input.kind, input::InputKind::kSynthetic);
  EXPECT_EQ(config.setup.dataset, "imagenet");
  EXPECT_THAT(shown_, HasSubstr("--data_name=synthetic is read as"));
  EXPECT_THROW(configured("--data_name=synthetic --data_dir=@"), UsageError);
}

TEST_F(Data, EpochsCountTheExamplesThatAreThere) {
  folder_.write("train-0-of-1", input::imagenet_shard(20));
  folder_.write("validation-0-of-1", input::imagenet_shard(8));
  const run::RunConfig config = configured(
      "--data_dir=@ --batch_size=2 --num_epochs=3 --piecewise_learning_rate_schedule=0.5;2;0.25 "
      "--eval_during_training_every_n_epochs=1 --num_eval_epochs=0.5");
  EXPECT_EQ(config.setup.timed_steps, 30);
  EXPECT_EQ(config.setup.epochs, 3);
  EXPECT_EQ(config.rate(19), 0.5);
  EXPECT_EQ(config.rate(20), 0.25);
  EXPECT_FALSE(config.evaluation.is_due(9));
  EXPECT_TRUE(config.evaluation.is_due(10));
  EXPECT_EQ(config.evaluation.length.steps, 2);
  EXPECT_EQ(configured("--data_dir=@ --batch_size=2 --eval --train_dir=t").setup.timed_steps, 4);
  EXPECT_EQ(configured("--data_dir=@ --dry_run").setup.training_examples, 1'281'167);
  EXPECT_EQ(configured("--batch_size=2").setup.training_examples, 1'281'167);
  folder_.write("train-0-of-1", input::imagenet_shard(5));
  EXPECT_EQ(configured("--data_dir=@").setup.training_examples, 5);
}

TEST_F(Data, MissingShardsFailTheCheckAndMarkARun) {
  folder_.write("train-0-of-3", input::imagenet_shard(1));
  folder_.write("train-2-of-3", input::imagenet_shard(1));
  EXPECT_EQ(command("check_data @"), kFailedRun);
  EXPECT_THAT(shown_, AllOf(HasSubstr("Faults:   1"), HasSubstr("only 2 of the 3 shards")));
  EXPECT_THAT(configured("--data_dir=@").warnings,
              testing::Contains(testing::Field(&measure::Warning::code, "incomplete_data")));
}

TEST_F(Data, LooseValidationImagesAreConvertedWithTheirLabelsOrRefused) {
  for (const char* name : {"train/n1/1.jpg", "train/n2/2.jpg", "val/a.jpg", "val/b.jpg", "test/c.jpg"}) {
    folder_.write(std::string("images/") + name, input::make_jpeg());
  }
  EXPECT_THAT([&] { command("convert_images @/images @/shards"); },
              formats::fails_saying("images/val", "no labels"));
  EXPECT_EQ(command("check_data @/images"), kFailedRun);
  EXPECT_THAT(shown_, AllOf(HasSubstr("Examples: 2"), HasSubstr("no labels")));
  folder_.write("images/LOC_val_solution.csv", "ImageId,PredictionString\na,n2 1 1 9 9\nb,n1 1 1 9 9\n");
  ASSERT_EQ(command("convert_images @/images @/shards"), kSuccess);
  EXPECT_THAT(shown_, HasSubstr("images/test' is not converted"));
  const auto labels = [&](const input::PipelineOptions& options) {
    return input::copy_of(input::FileInput(folder_.path() / "shards", input::Split::kValidation, options, 1)
                              .open({2, 8, 1001})
                              ->next()
                              .values<int32_t>(input::kLabelsFeed));
  };
  EXPECT_THAT(labels({}), testing::ElementsAre(2, 1));
  EXPECT_THAT(labels({.class_names = {"n2", "n0", "n1"}}), testing::ElementsAre(1, 3));
  EXPECT_THAT(input::class_names(configured("--data_dir=@/shards").input, input::Split::kTraining),
              testing::ElementsAre("n1", "n2"));
}

TEST_F(Data, FlagsReachThePipelineOrGetANote) {
  const input::InputConfig input = configured(
                                       "--data_dir=@ --ml_perf --resize_method=area --distortions "
                                       "--nodistort_color_in_yiq --datasets_use_caching --batch_group_size=3")
                                       .input;
  EXPECT_THAT(input.recipe,
              testing::Eq(input::Recipe{input::Preprocessor::kMlPerf, input::ResizeMethod::kArea, true,
                                        input::ColourSpace::kHsv}));
  EXPECT_EQ(input.caching, input::Caching::kAllRecords);
  EXPECT_EQ(input.batches_per_group, 3);
  EXPECT_EQ(shown_, "");
  configured("--data_dir=@ --data_name=cifar10 --ml_perf");
  EXPECT_THAT(shown_, HasSubstr("--ml_perf has no effect"));
  configured("--data_dir=@ --input_preprocessor=official_models_imagenet --distortions");
  EXPECT_THAT(shown_, HasSubstr("--distortions has no effect"));
}

TEST_F(Data, BlackAndWhiteReachTheNetworkInSixteenBits) {
  if (!engines::cpu_has_bf16()) {
    GTEST_SKIP() << "this CPU has no bf16";
  }
  folder_.write("train-0-of-1",
                formats::tfrecord(input::imagenet_example(input::make_jpeg({.colour = {0}}), 0)) +
                    formats::tfrecord(input::imagenet_example(input::make_jpeg({.colour = {255}}), 1)));
  // With round_robin, the four rows take the four methods.
  for (const bool official : {false, true}) {
    const run::RunConfig config = configured(
        "--data_dir=@ --model=lenet --precision=bf16 --batch_size=4 --num_warmup_batches=0 --num_batches=1 "
        "--resize_method=round_robin --save_batch=@/batch --input_preprocessor=" +
        std::string(official ? "official_models_imagenet" : "default"));
    with_console(
        [&](const report::Console& console) { EXPECT_FALSE(run::run_benchmark(config, console).failed); });
    const formats::SafetensorsReader batch(folder_.path() / "batch");
    const HostTensor labels = batch.read("labels", {{4}, ElementType::kInt32});
    const HostTensor images = batch.read("images", {{4, 28, 28, 3}});
    constexpr float kMeans[] = {123.68F, 116.78F, 103.94F};
    for (size_t i = 0; i < images.values<float>().size(); ++i) {
      const float level = 255.0F * labels.values<int32_t>()[i / (28 * 28 * 3)];
      const float expected = official ? level - kMeans[i % 3] : level / 127.5F - 1;
      ASSERT_NEAR(images.values<float>()[i], expected, std::abs(expected) / 256);
    }
  }
}

}  // namespace
}  // namespace cnnbench::cli
