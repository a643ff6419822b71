#include "results/stored/json_document.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/mapped.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "formats/json_nesting.h"

namespace cnnbench::results {
namespace {

// Runs before the library builds the whole tree in memory. A result has two values a step.
void require_bounded_size(std::string_view text) {
  constexpr int64_t kMostValues = 10'000'000;
  constexpr int64_t kMostContainers = 500'000;
  constexpr int64_t kMostKeysInAnObject = 2000;  // each new key is compared with all before it
  formats::JsonCounts counts;
  try {
    counts = formats::require_shallow_json(text);
  } catch (const formats::FormatError& fault) {
    throw RunError(formatted("{}, as no result is. Run it again.", fault.what()));
  }
  if (counts.values > kMostValues || counts.containers > kMostContainers ||
      counts.most_keys > kMostKeysInAnObject) {
    throw RunError("it holds more values than can be read. Run it again, with under five million steps.");
  }
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  require_bounded_size(text);
  try {
    root_ = std::make_shared<const nlohmann::ordered_json>(nlohmann::ordered_json::parse(text));
  } catch (const nlohmann::ordered_json::parse_error& error) {
    throw RunError(
        formatted("its JSON is {}. Copy it again, or repeat the run.",
                  error.byte > text.size() ? "cut short" : formatted("damaged at byte {}", error.byte)));
  } catch (const nlohmann::ordered_json::exception&) {
    throw RunError("it holds a number that is too large. Copy it again, or repeat the run.");
  }
  value_ = root_.get();
}

const nlohmann::ordered_json& JsonField::value() const {
  static const nlohmann::ordered_json kNull;
  return exists() ? *value_ : kNull;
}

JsonField JsonField::operator[](const char* key) const {
  return JsonField(value().contains(key) ? &value_->at(key) : nullptr);
}

bool JsonField::is_object() const { return value().is_object(); }

bool JsonField::is(bool truth) const { return value().is_boolean() && value_->get<bool>() == truth; }

double JsonField::number() const { return value().is_number() ? value_->get<double>() : kNoFigure; }

int64_t JsonField::count() const { return number() > 0 && number() < 1e18 ? std::llround(number()) : 0; }

std::string JsonField::text() const {
  if (value().is_null() || value_->is_structured()) {
    return "";
  }
  return value_->is_string() ? value_->get<std::string>() : value_->dump();
}

std::vector<JsonField> JsonField::items() const {
  std::vector<JsonField> all;
  if (value().is_array()) {
    for (const nlohmann::ordered_json& item : *value_) {
      all.emplace_back(&item);
    }
  }
  return all;
}

std::vector<double> JsonField::numbers() const { return mapped(items(), &JsonField::number); }

Facts JsonField::facts() const {
  Facts all;
  if (is_object()) {
    for (auto member = value_->begin(); member != value_->end(); ++member) {
      if (std::string plain = JsonField(&*member).text(); !plain.empty()) {
        all[member.key()] = std::move(plain);
      }
    }
  }
  return all;
}

}  // namespace cnnbench::results
