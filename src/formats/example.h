#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/protobuf.h"

namespace cnnbench::formats {

// A serialized tf.train.Example: named lists of strings, floats or integers. Borrows the bytes, and so do
// the strings that it returns.
class Example {
 public:
  explicit Example(std::string_view bytes) : bytes_(bytes) {}

  // A feature that is absent is an empty list. Malformed bytes, and a feature that holds another kind of
  // list, are a FormatError.
  std::vector<std::string_view> strings(std::string_view name) const;
  std::vector<float> floats(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name) const;

 private:
  std::string_view bytes_;
};

// Builds a tf.train.Example whose features have one value each.
class ExampleWriter {
 public:
  void add_string(std::string_view name, std::string_view value);
  void add_integer(std::string_view name, int64_t value);

  std::string bytes() const { return WireWriter().add_message(1, features_).bytes(); }

 private:
  void add_feature(std::string_view name, int kind, const WireWriter& list);

  WireWriter features_;
};

}  // namespace cnnbench::formats
