#include "training/weights_record.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "formats/json_nesting.h"

namespace cnnbench::training {
namespace {

template <typename Choice, size_t kCount>
using ChoiceNames = std::array<std::pair<Choice, std::string_view>, kCount>;

constexpr ChoiceNames<graph::DataFormat, 2> kFormatNames = {
    {{graph::DataFormat::kNchw, "NCHW"}, {graph::DataFormat::kNhwc, "NHWC"}}};
constexpr ChoiceNames<input::Preprocessor, 4> kPreprocessorNames = {
    {{input::Preprocessor::kDefault, "default"},
     {input::Preprocessor::kMlPerf, "ml_perf"},
     {input::Preprocessor::kOfficialModels, "official_models_imagenet"},
     {input::Preprocessor::kTorchvision, "torchvision"}}};
constexpr ChoiceNames<input::ResizeMethod, 5> kResizeNames = {
    {{input::ResizeMethod::kNearest, "nearest"},
     {input::ResizeMethod::kBilinear, "bilinear"},
     {input::ResizeMethod::kBicubic, "bicubic"},
     {input::ResizeMethod::kArea, "area"},
     {input::ResizeMethod::kRoundRobin, "round_robin"}}};

template <typename Choice, size_t kCount>
std::string_view name_among(const ChoiceNames<Choice, kCount>& names, Choice choice) {
  return std::ranges::find(names, choice, [](const auto& named) { return named.first; })->second;
}

template <typename Choice, size_t kCount>
std::optional<Choice> read_choice(const nlohmann::json& record, const char* key,
                                  const ChoiceNames<Choice, kCount>& names) {
  if (!record.contains(key)) {
    return std::nullopt;
  }
  const std::string given = record.at(key).get<std::string>();
  for (const auto& [choice, name] : names) {
    if (name == given) {
      return choice;
    }
  }
  throw formats::FormatError(formatted("this version knows no {} '{}'", key, given));
}

// A file's name need not be UTF-8, as JSON's strings must. Such a name is stored as a list of its bytes.
nlohmann::json name_to_json(const std::string& name) {
  nlohmann::json text = name;
  try {
    static_cast<void>(text.dump());
    return text;
  } catch (const nlohmann::json::type_error&) {
    return std::vector<uint8_t>(name.begin(), name.end());
  }
}

std::string name_from_json(const nlohmann::json& name) {
  if (!name.is_array()) {
    return name.get<std::string>();
  }
  const auto bytes = name.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

// A number, or an array of them, from `least` to 1.
template <typename Numbers>
std::optional<Numbers> read_numbers(const nlohmann::json& record, const char* key, double least) {
  if (!record.contains(key)) {
    return std::nullopt;
  }
  for (const nlohmann::json& number : record.at(key)) {
    if (!(number.get<double>() >= least && number.get<double>() <= 1)) {
      throw formats::FormatError(formatted("its {} is not from {} to 1", key, least));
    }
  }
  return record.at(key).get<Numbers>();
}

WeightsRecord record_from_json(const nlohmann::json& json) {
  WeightsRecord record{.model = name_from_json(json.at("model")),
                       .network_digest = json.at("network_digest").get<std::string>(),
                       .dataset = json.at("dataset").get<std::string>(),
                       .data_format = read_choice(json, "data_format", kFormatNames),
                       .preprocessor = read_choice(json, "preprocessor", kPreprocessorNames),
                       .resize = read_choice(json, "resize_method", kResizeNames),
                       .diverged = json.value("diverged", false),
                       .mean = read_numbers<input::ChannelValues>(json, "image_mean", 0),
                       .deviation = read_numbers<input::ChannelValues>(json, "image_std", 1e-6),
                       .crop_fraction = read_numbers<double>(json, "crop_fraction", 0.1),
                       .first_label = read_numbers<int>(json, "first_label", 0)};
  for (const nlohmann::json& name : json.value("classes", std::vector<nlohmann::json>())) {
    record.classes.push_back(name_from_json(name));
  }
  return record;
}

}  // namespace

std::string_view name_of(graph::DataFormat format) { return name_among(kFormatNames, format); }
std::string_view name_of(input::Preprocessor preprocessor) {
  return name_among(kPreprocessorNames, preprocessor);
}
std::string_view name_of(input::ResizeMethod method) { return name_among(kResizeNames, method); }

std::string format_weights_record(const WeightsRecord& record) {
  nlohmann::json json = {{"model", name_to_json(record.model)},
                         {"network_digest", record.network_digest},
                         {"dataset", record.dataset}};
  const auto add_choice = [&](const char* key, const auto& choice) {
    if (choice) {
      json[key] = name_of(*choice);
    }
  };
  add_choice("data_format", record.data_format);
  add_choice("preprocessor", record.preprocessor);
  add_choice("resize_method", record.resize);
  const auto add_numbers = [&](const char* key, const auto& numbers) {
    if (numbers) {
      json[key] = *numbers;
    }
  };
  add_numbers("image_mean", record.mean);
  add_numbers("image_std", record.deviation);
  add_numbers("crop_fraction", record.crop_fraction);
  add_numbers("first_label", record.first_label);
  for (const std::string& name : record.classes) {
    json["classes"].push_back(name_to_json(name));
  }
  if (record.diverged) {
    json["diverged"] = true;
  }
  return json.dump();
}

WeightsRecord parse_weights_record(std::string_view text, const std::filesystem::path& source) {
  const auto refusal = [&](const std::exception& cause) {
    return RunError(
        formatted("cannot read the record of how '{}' was trained: {}. Copy it again, or use the version of "
                  "cnnbench that saved it.",
                  source.string(), cause.what()));
  };
  try {
    formats::require_shallow_json(text);
    return record_from_json(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    throw refusal(error);
  } catch (const formats::FormatError& error) {
    throw refusal(error);
  }
}

}  // namespace cnnbench::training
