#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::input {

struct Dataset {
  std::string_view name;
  int64_t classes = 0;  // the number of logits: one more than the data set has kinds of object
  int64_t training_examples = 0;
  int64_t validation_examples = 0;
};

// ImageNet, the default, comes first.
std::span<const Dataset> datasets();

// Both return null if there is none.
const Dataset* find_dataset(std::string_view name);
// A guess for when the files cannot be looked at: the data set whose name is a word in the last part of the
// path, or else the whole of an earlier part.
const Dataset* find_dataset_named_in(std::string_view data_dir);

enum class Split : uint8_t { kTraining, kValidation };

// kRoundRobin gives the images of a batch the other four in turn.
enum class ResizeMethod : uint8_t { kNearest, kBilinear, kBicubic, kArea, kRoundRobin };
enum class ColourSpace : uint8_t { kYiq, kHsv };
enum class Preprocessor : uint8_t { kDefault, kMlPerf, kOfficialModels, kTorchvision };

// Of red, green and blue, for pixels from 0 to 1. A grey image takes the first.
using ChannelValues = std::array<double, 3>;

// How images become a network's input. But for kTorchvision, CIFAR-10 heeds only `distortions`.
struct Recipe {
  Preprocessor preprocessor = Preprocessor::kDefault;
  ResizeMethod resize = ResizeMethod::kBilinear;
  bool distortions = false;
  ColourSpace colour_space = ColourSpace::kYiq;  // of the distortions
  // Only kTorchvision heeds these three.
  ChannelValues mean = {0.485, 0.456, 0.406};
  ChannelValues deviation = {0.229, 0.224, 0.225};
  double crop_fraction = 0.875;  // of the resized image's side, in evaluation

  bool operator==(const Recipe&) const = default;
};

// How a model numbers its classes.
struct Labelling {
  int64_t classes = 0;  // the number of logits
  // The label of the data's first class. Empty: as in the files, which is 0 for CIFAR-10's own and else 1.
  std::optional<int> first_label;

  // Labels lie below this. A single logit tells two classes apart.
  int64_t labels() const { return classes == 1 ? 2 : classes; }
};

enum class Caching : uint8_t { kNone, kAllRecords, kFirstRecord };

// Which of the workers that share a data set this one is.
struct WorkerShare {
  int64_t index = 0;
  int64_t count = 1;
};

struct PipelineOptions {
  const Dataset* dataset = &datasets().front();
  Recipe recipe;
  Caching caching = Caching::kNone;
  int threads = 0;       // 0: one for each usable CPU
  int cycle_length = 0;  // shards read in rotation; 0: ten
  int64_t batches_per_group = 1;
  // Whether the validation split comes in passes (see Batch). Otherwise it wraps around, as training does.
  bool pad_passes = true;
  WorkerShare share;  // workers read disjoint parts, which make up the whole
  // If not empty, a class gets the label that its name has here: see DataFiles::classes and with_classes().
  std::vector<std::string> class_names;
  Labelling labelling;  // with 0 classes: those of the data set
};

}  // namespace cnnbench::input
