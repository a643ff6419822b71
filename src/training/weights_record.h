#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/data_format.h"
#include "input/dataset.h"

namespace cnnbench::training {

// What weights were trained with, as far as their names and shapes do not show it. A checkpoint or a weights
// file holds it beside the tensors, so that it goes wherever they are copied.
struct WeightsRecord {
  std::string model;  // its name
  std::string network_digest;
  std::string dataset;
  std::optional<graph::DataFormat> data_format;     // empty until a step has trained the weights
  std::optional<input::Preprocessor> preprocessor;  // empty until they have been trained on files
  std::optional<input::ResizeMethod> resize;        // likewise
  std::vector<std::string> classes;                 // by rising label; empty unless the data named them
  bool diverged = false;  // only a weights file says so; a later one that has diverged too may replace it
  // Only with torchvision's preprocessor.
  std::optional<input::ChannelValues> mean;
  std::optional<input::ChannelValues> deviation;
  std::optional<double> crop_fraction;
  std::optional<int> first_label;  // see input::Labelling

  bool operator==(const WeightsRecord&) const = default;
};

// As the flags spell them. MLPerf's preprocessor, which has a flag of its own, is "ml_perf".
std::string_view name_of(graph::DataFormat format);
std::string_view name_of(input::Preprocessor preprocessor);
std::string_view name_of(input::ResizeMethod method);

std::string format_weights_record(const WeightsRecord& record);  // JSON

// Passes over keys that it does not know. Damage is a RunError that names `source`.
WeightsRecord parse_weights_record(std::string_view text, const std::filesystem::path& source);

}  // namespace cnnbench::training
