#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench {

// A place in a document, which need not exist. What is absent or of the wrong type reads as unknown.
class JsonField {
 public:
  explicit JsonField(const nlohmann::ordered_json* value = nullptr) : value_(value) {}

  JsonField operator[](const char* key) const {
    return JsonField(is_object() && value_->contains(key) ? &value_->at(key) : nullptr);
  }
  bool exists() const { return value_ != nullptr; }
  bool is_object() const { return exists() && value_->is_object(); }
  bool is(bool truth) const { return exists() && value_->is_boolean() && value_->get<bool>() == truth; }
  double number() const { return exists() && value_->is_number() ? value_->get<double>() : kNoFigure; }
  int64_t count() const { return number() > 0 && number() < 1e18 ? std::llround(number()) : 0; }
  std::string text() const {
    if (!exists() || value_->is_null() || value_->is_structured()) {
      return "";
    }
    return value_->is_string() ? value_->get<std::string>() : value_->dump();
  }

  std::vector<JsonField> items() const {
    std::vector<JsonField> all;
    if (exists() && value_->is_array()) {
      for (const nlohmann::ordered_json& item : *value_) {
        all.emplace_back(&item);
      }
    }
    return all;
  }
  std::vector<double> numbers() const {
    std::vector<double> all;
    for (const JsonField item : items()) {
      all.push_back(item.number());
    }
    return all;
  }
  // Its members that have a plain value.
  Facts facts() const {
    Facts all;
    if (is_object()) {
      for (auto member = value_->begin(); member != value_->end(); ++member) {
        if (std::string value = JsonField(&*member).text(); !value.empty()) {
          all[member.key()] = std::move(value);
        }
      }
    }
    return all;
  }

 private:
  const nlohmann::ordered_json* value_;
};

}  // namespace cnnbench
