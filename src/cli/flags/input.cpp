#include "cli/config/input_flags.h"
#include "cli/flags/conditions.h"
#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

bool reads_imagenet(const FlagValues& flags) {
  return kWithData.holds(flags) && chosen_dataset(flags).name == "imagenet";
}

bool has_default_recipe(const FlagValues& flags) {
  return reads_imagenet(flags) && flags.is("input_preprocessor", "default");
}

bool can_distort(const FlagValues& flags) {
  return kWithData.holds(flags) && !flags.boolean("eval") &&
         (!reads_imagenet(flags) || has_default_recipe(flags));
}

constexpr Condition kWithImageNet{"on ImageNet images from --data_dir", reads_imagenet};
constexpr Condition kWithDefaultRecipe{"on ImageNet images from --data_dir, with the default preprocessor",
                                       has_default_recipe};
constexpr Condition kWithTrainingImages{"on training images from --data_dir, with the default preprocessor",
                                        can_distort};

constexpr Condition kInConvertImages{"in the command convert_images", never_in_a_run};
constexpr Condition kInTimeInput{"in the command time_input", never_in_a_run};

constexpr Flag kInput[] = {
    {.name = "data_dir",
     .type = kText,
     .path = PathUse::kInput,
     .if_empty = "the images are synthetic",
     .acts = &kUnlessReplaying,
     .help = "The folder with the data set: TFRecord shards named train-*-of-*, CIFAR-10's batch files, or a "
             "folder of images for each class. Unset: synthetic images."},
    {.name = "data_name",
     .type = kChoice,
     .choices = "imagenet,cifar10,coco,librispeech,synthetic",
     .help = "The data set, which decides the classes, the models and the preprocessing. Unset: recognised "
             "from the files, else imagenet. synthetic is the same as leaving out this flag and --data_dir."},
    {.name = "load_batch",
     .type = kText,
     .path = PathUse::kInput,
     .help = "Feed the images and labels of this safetensors file at every step."},
    {.name = "datasets_num_private_threads",
     .type = kInteger,
     .maximum = kMostThreads,
     .acts = &kWithData,
     .help = "Threads that decode images. Unset or 0: one for each usable CPU."},
    {.name = "datasets_parallel_interleave_cycle_length",
     .type = kInteger,
     .maximum = 1024,
     .acts = &kWithData,
     .help = "Shards from which records are taken in turn. Unset or 0: 10."},
    {.name = "resize_method",
     .type = kChoice,
     .default_text = "bilinear",
     .choices = "nearest,bilinear,bicubic,area,round_robin",
     .acts = &kWithDefaultRecipe,
     .help = "How ImageNet crops are scaled. With round_robin, the images of a batch take the other four in "
             "turn."},
    {.name = "distortions",
     .type = kBoolean,
     .acts = &kWithTrainingImages,
     .help = "Augment training images further: colours for ImageNet, shifts and mirroring for CIFAR-10."},
    {.name = "distort_color_in_yiq",
     .type = kBoolean,
     .default_text = "true",
     .acts = &kWithDistortions,
     .help = "Vary hue and saturation in YIQ. Otherwise in HSV."},
    {.name = "input_preprocessor",
     .type = kChoice,
     .default_text = "default",
     .choices = "default,official_models_imagenet",
     .acts = &kWithImageNet,
     .help = "Which recipe prepares ImageNet images. The second is that of the ResNet in tensorflow/models."},
    {.name = "ml_perf",
     .type = kBoolean,
     .acts = &kWithDefaultRecipe,
     .help = "Prepare ImageNet images as MLPerf does: crops ignore the boxes, and pixels lose their "
             "channel's mean."},
    {.name = "datasets_use_caching",
     .type = kBoolean,
     .acts = &kWithData,
     .help = "Read each record from disk only once, and hold it in memory."},
    {.name = "datasets_repeat_cached_sample",
     .type = kBoolean,
     .acts = &kWithData,
     .help = "Decode one record again and again, to take the disk out of the measurement."},
    {.name = "batch_group_size",
     .type = kInteger,
     .default_text = "1",
     .minimum = 1,
     .maximum = 65536,
     .help = "Batches that are prepared together: the input threads run this many, and one more, ahead of "
             "the step."},
    {.name = "num_shards",
     .type = kInteger,
     .maximum = 99'999,
     .acts = &kInConvertImages,
     .help = "Shards to write for each split. Unset or 0: one for every 1,250 images."},
    {.name = "stage_seconds",
     .type = kReal,
     .default_text = "3",
     .minimum = 0.01,
     .maximum = 3600,
     .acts = &kInTimeInput,
     .help = "How long each measurement lasts."},
};

}  // namespace

constexpr FlagGroup kInputFlags{.title = "Input", .flags = kInput};

}  // namespace cnnbench
