#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/rate_schedule.h"

namespace cnnbench::models {

// A model is written in the builder's words, as its paper is in those of layers.
using namespace graph;  // NOLINT(google-build-using-namespace)

// What a model's own learning-rate rule may depend on.
struct RateContext {
  int64_t global_batch = 0;
  int64_t training_examples = 0;  // in one epoch
  // Replicas whose gradients are summed, not averaged, under --variable_update=replicated; otherwise 1.
  int summed_replicas = 1;
  std::optional<double> resnet_base_rate;  // per 256 examples
};

using RateRule = std::function<RateSchedule(const RateContext&)>;

RateRule fixed_rate(double rate);

// Rounded down once, not for each epoch.
int64_t steps_in_epochs(int epochs, const RateContext& context);

struct EpochRate {
  int64_t after_epochs = 0;
  double rate = 0;
};

// An epoch is a whole number of steps here, and the step on a boundary still has the old learning rate.
RateRule rate_by_whole_epochs(double initial_rate, std::vector<EpochRate> later);

// A tenth as large after 30, 60, 80 and 90 epochs. The step on a boundary still has the old learning rate.
RateSchedule resnet_staircase(double initial_rate, const RateContext& context);

// What a run needs to know of an ONNX file besides its network.
struct ImportFacts {
  FileLayout output;            // of one example: its shape lacks the batch's axis
  std::set<std::string> names;  // of all the file's initializers, of which some are no variables
  std::vector<std::string> notes;
  std::vector<std::string> training_notes;
};

struct Model {
  std::string name;
  std::string printed_name;  // in the header; empty: `name`
  std::string dataset = "imagenet";
  int64_t classes = 0;      // 0: those of the data set
  int64_t image_side = 0;   // the height
  int64_t image_width = 0;  // 0: as its height
  int64_t image_channels = 3;
  int64_t default_batch_size = 32;
  // From NHWC images to [N, features]. A linear logits layer is added later, unless these are the logits.
  std::function<Value(Builder&, Value images)> features;
  bool features_are_logits = false;
  RateRule default_rate = fixed_rate(0.005);
  bool labels_pixels = false;  // its logits are [N, H, W, classes], for segmentation
  bool ends_in_softmax =
      false;  // `features` ends in a Softmax of the logits, which training counts to the loss
  // Its images are scaled and its labels numbered as in torchvision and timm, not as in tf_cnn_benchmarks.
  bool follows_torchvision = false;
  std::shared_ptr<const ImportFacts> imported;  // for an ONNX file

  Shape input_shape(int64_t examples) const {
    return {examples, image_side, image_width > 0 ? image_width : image_side, image_channels};
  }
};

std::span<const Model> all_models();

// Null if the dataset has no such model. One name may mean different networks in different datasets.
const Model* find_model(std::string_view dataset, std::string_view name);

}  // namespace cnnbench::models
