#include "input/dataset.h"

#include <algorithm>
#include <array>

namespace cnnbench {
namespace {

constexpr std::array kDatasets = {
    Dataset{
        .name = "imagenet", .classes = 1001, .training_examples = 1'281'167, .validation_examples = 50'000},
    Dataset{.name = "cifar10", .classes = 11, .training_examples = 50'000, .validation_examples = 10'000},
    Dataset{.name = "coco", .classes = 81, .training_examples = 118'287, .validation_examples = 4'952},
    Dataset{
        .name = "librispeech", .classes = 29, .training_examples = 2, .validation_examples = 2},  // nominal
};

template <typename Predicate>
const Dataset* first_dataset_whose_name(const Predicate& matches) {
  const auto found = std::ranges::find_if(datasets(), matches, &Dataset::name);
  return found == datasets().end() ? nullptr : &*found;
}

}  // namespace

std::span<const Dataset> datasets() { return kDatasets; }

const Dataset* find_dataset(std::string_view name) {
  return first_dataset_whose_name([&](std::string_view known) { return known == name; });
}

const Dataset* find_dataset_named_in(std::string_view data_dir) {
  return first_dataset_whose_name(
      [&](std::string_view known) { return data_dir.find(known) != std::string_view::npos; });
}

}  // namespace cnnbench
