#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "flags/flag.h"
#include "input/dataset.h"
#include "models/model.h"
#include "run/run_config.h"

// Where the examples come from, and how they are preprocessed.

namespace cnnbench::flags {

enum class InputRecipe : uint8_t { kDefault, kOfficialModels, kTorchvision };

input::InputKind input_kind(const FlagValues& flags);
bool reads_imagenet(const FlagValues& flags);
bool has_default_recipe(const FlagValues& flags);
bool has_torchvision_recipe(const FlagValues& flags);
bool can_distort(const FlagValues& flags);
bool has_choice_of_preprocessor(const FlagValues& flags);
bool labels_images(const FlagValues& flags);  // from --data_dir, and not their pixels
bool crops_centre(const FlagValues& flags);   // as torchvision does

inline constexpr Condition kUnlessReplaying{
    "without --load_batch", [](const FlagValues& f) { return input_kind(f) != input::InputKind::kReplayed; }};
inline constexpr Condition kWithData{"on images from --data_dir", [](const FlagValues& f) {
                                       return input_kind(f) == input::InputKind::kFiles;
                                     }};
inline constexpr Condition kWithImageNet{"on ImageNet images from --data_dir", has_choice_of_preprocessor};
inline constexpr Condition kWithDefaultRecipe{
    "on ImageNet images from --data_dir, with the default preprocessor", has_default_recipe};
inline constexpr Condition kWithResizeChoice{
    "on ImageNet images from --data_dir, with the default preprocessor or torchvision's",
    [](const FlagValues& f) { return has_default_recipe(f) || has_torchvision_recipe(f); }};
inline constexpr Condition kWithTorchvision{
    "on images from --data_dir, with --input_preprocessor=torchvision", has_torchvision_recipe};
inline constexpr Condition kWithCentreCrop{
    "when a classifier evaluates ImageNet images from --data_dir, with --input_preprocessor=torchvision",
    crops_centre};
inline constexpr Condition kWithImageLabels{"when a classifier reads --data_dir", labels_images};
inline constexpr Condition kWithTrainingImages{
    "on training images from --data_dir, with the default preprocessor", can_distort};
inline constexpr Condition kInConvertImages{"in the command convert_images"};
inline constexpr Condition kInTimeInput{"in the command time_input"};

inline constexpr FlagGroup kInputGroup{.position = 30, .title = "Input"};

inline const TextFlag kDataDir(
    kInputGroup, "data_dir",
    "The folder with the data set: TFRecord shards named train-*-of-*, CIFAR-10's "
    "batch files, a folder of images for each class, or images with masks. Unset: synthetic images.",
    {.path = PathUse::kInput,
     .if_empty = "the images are synthetic",
     .acts = &kUnlessReplaying,
     .traits = kProcedural | kChiefsFile});
inline const NameFlag kDataName(kInputGroup, "data_name",
                                "The data set, which sets the number of classes, the available models and "
                                "the preprocessing. Unset: detected from the files, or else imagenet. "
                                "synthetic is the same as leaving out this flag and --data_dir.",
                                {.choices = "imagenet,cifar10,coco,librispeech,synthetic",
                                 .traits = kHasOwnFact | kInModelTest});
inline const TextFlag kLoadBatch(kInputGroup, "load_batch",
                                 "Feed the images and labels of this safetensors file at every step.",
                                 {.path = PathUse::kInput, .traits = kProcedural | kChiefsFile});
inline const IntegerFlag kDatasetsNumPrivateThreads(
    kInputGroup, "datasets_num_private_threads",
    "Threads that decode images. Unset or 0: one for each usable CPU.",
    {.maximum = kMostThreads, .acts = &kWithData});
inline const IntegerFlag kDatasetsParallelInterleaveCycleLength(
    kInputGroup, "datasets_parallel_interleave_cycle_length",
    "The number of shards whose records are interleaved. Unset or 0: 10.",
    {.maximum = 1024, .acts = &kWithData});
inline const EnumFlag<input::ResizeMethod> kResizeMethod(
    kInputGroup, "resize_method",
    "The interpolation that resizes ImageNet crops. round_robin cycles through the other four, image by "
    "image. With torchvision's preprocessor they antialias, and the default is bicubic.",
    {.default_text = "bilinear",
     .choices = "nearest,bilinear,bicubic,area,round_robin",
     .acts = &kWithResizeChoice});
inline const BooleanFlag kDistortions(kInputGroup, "distortions",
                                      "Add more augmentation in training: colour jitter for ImageNet, and "
                                      "random shifts and flips for CIFAR-10.",
                                      {.acts = &kWithTrainingImages});

inline constexpr Condition kWithDistortions{
    "with --distortions, on images from --data_dir",
    [](const FlagValues& f) { return kWithData.holds(f) && f[kDistortions]; }};
inline const BooleanFlag kDistortColorInYiq(
    kInputGroup, "distort_color_in_yiq", "Jitter hue and saturation in the YIQ colour space, instead of HSV.",
    {.default_text = "true", .acts = &kWithDistortions});
inline const EnumFlag<InputRecipe> kInputPreprocessor(
    kInputGroup, "input_preprocessor",
    "The preprocessing of ImageNet images. official_models_imagenet is that of the ResNet in "
    "tensorflow/models. torchvision is that of torchvision and timm, and is the default for ONNX files and "
    "the modern models.",
    {.default_text = "default",
     .choices = "default,official_models_imagenet,torchvision",
     .acts = &kWithImageNet});
inline const RealListFlag kImageMean(
    kInputGroup, "image_mean",
    "The mean that is subtracted from pixels of 0 to 1: one number, or one each for red, green and blue. "
    "Unset: 0.485,0.456,0.406, or 0.449 for grey.",
    {.maximum = 1, .acts = &kWithTorchvision});
inline const RealListFlag kImageStd(kInputGroup, "image_std",
                                    "The standard deviation by which pixels are then divided, in the same "
                                    "form. Unset: 0.229,0.224,0.225, or 0.226 for grey.",
                                    {.minimum = 1e-6, .maximum = 1, .acts = &kWithTorchvision});
inline const RealFlag kCropFraction(kInputGroup, "crop_fraction",
                                    "The share of the resized image's shorter side that evaluation keeps. "
                                    "timm calls it crop_pct. Unset: 0.875.",
                                    {.minimum = 0.1, .maximum = 1, .acts = &kWithCentreCrop});
inline const IntegerFlag kFirstLabel(kInputGroup, "first_label",
                                     "The model's label for the data's first class. Unset: 0 for ONNX files "
                                     "and the modern models, and with torchvision's preprocessor, unless the "
                                     "model has 1001 outputs. Otherwise 1, or 0 for CIFAR-10's own files.",
                                     {.maximum = 1, .acts = &kWithImageLabels});
inline const BooleanFlag kMlPerf(kInputGroup, "ml_perf",
                                 "Preprocess ImageNet images as MLPerf does: crops ignore the bounding "
                                 "boxes, and each channel's mean is subtracted.",
                                 {.acts = &kWithDefaultRecipe});
inline const BooleanFlag kDatasetsUseCaching(
    kInputGroup, "datasets_use_caching",
    "Cache the records in memory, so that each is read from disk only once.", {.acts = &kWithData});
inline const BooleanFlag kDatasetsRepeatCachedSample(
    kInputGroup, "datasets_repeat_cached_sample",
    "Decode one record again and again, to take the disk out of the measurement.", {.acts = &kWithData});
inline const IntegerFlag kBatchGroupSize(
    kInputGroup, "batch_group_size",
    "Batches that are prepared together. The input pipeline prefetches this many, plus one.",
    {.default_text = "1", .minimum = 1, .maximum = 65536, .traits = kInModelTest});
inline const IntegerFlag kNumShards(kInputGroup, "num_shards",
                                    "Shards to write for each split. Unset or 0: one for every 1,250 images.",
                                    {.maximum = 99'999, .acts = &kInConvertImages});
inline const RealFlag kStageSeconds(
    kInputGroup, "stage_seconds", "Seconds for which each stage of the input pipeline is timed.",
    {.default_text = "3", .minimum = 0.01, .maximum = 3600, .acts = &kInTimeInput});

// Turns --data_name=synthetic into what it means, and returns a note on that. Throws a UsageError with
// --data_dir.
std::optional<std::string> translate_data_name(FlagValues& flags);

// Lists and counts the splits that the run reads, for chosen_dataset() and input_config() to use. Returns a
// warning if they look incomplete. A split that cannot be listed fails later, when the run opens it.
std::vector<measure::Warning> survey_data(const FlagValues& flags, const NoteSink& note);

// With the sizes that the last survey_data() found in --data_dir, or else the standard ones.
input::Dataset chosen_dataset(const FlagValues& flags);
input::InputConfig input_config(const FlagValues& flags, const models::Model& model);

}  // namespace cnnbench::flags
