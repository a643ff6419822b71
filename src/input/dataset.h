#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace cnnbench {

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

}  // namespace cnnbench
