#include "input/dataset.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/text.h"

namespace cnnbench::input {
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
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::vector<std::string> parts = split(lower_case(data_dir), '/');
  std::erase(parts, "");
  if (parts.empty()) {
    return nullptr;
  }
  std::string last = " " + parts.back() + " ";
  if (const size_t at = last.find("cifar-10"); at != std::string::npos) {  // as its archives spell it
    last.erase(at + 5, 1);
  }
  const Dataset* named = first_dataset_whose_name([&](std::string_view known) {
    const size_t at = last.find(known);
    const char after = at == std::string::npos ? 'a' : last[at + known.size()];
    return !is_letter(after) && !is_letter(last[at - 1]) && !(is_digit(after) && is_digit(known.back()));
  });
  for (auto part = parts.rbegin(); named == nullptr && part != parts.rend(); ++part) {
    named = find_dataset(*part);
  }
  return named;
}

}  // namespace cnnbench::input
