#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// A place in a JSON document, which need not exist. What is absent or of the wrong type reads as unknown:
// NaN, 0 or empty. That is how old and damaged files are tolerated.
class JsonField {
 public:
  explicit JsonField(const nlohmann::ordered_json* value = nullptr) : value_(value) {}

  JsonField operator[](const char* key) const;
  bool exists() const { return value_ != nullptr; }
  bool is_object() const;
  bool is(bool truth) const;
  double number() const;
  int64_t count() const;     // 0 unless it is positive
  std::string text() const;  // also of a number or a boolean
  std::vector<JsonField> items() const;
  std::vector<double> numbers() const;
  Facts facts() const;                          // its members that have a text()
  const nlohmann::ordered_json& value() const;  // null if it is absent

 protected:
  const nlohmann::ordered_json* value_;
};

// A parsed document, which must outlive the fields that point into it.
class JsonDocument : public JsonField {
 public:
  JsonDocument() = default;
  // Refuses damaged text, and a document that is far deeper or larger than any that we write. Throws a
  // RunError that gives the reason and the remedy; the caller adds the file's name.
  explicit JsonDocument(std::string_view text);

 private:
  std::shared_ptr<const nlohmann::ordered_json> root_;
};

}  // namespace cnnbench::results
