#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/shape.h"
#include "engines/tensorflow/c_api.h"
#include "formats/protobuf.h"

namespace cnnbench::engines::tensorflow {

using Integers = std::vector<int64_t>;
using Operations = std::vector<TF_Operation*>;

// An attribute of an op. TensorFlow works out those that follow from the inputs.
struct Attribute {
  Attribute(const char* key, bool flag);
  Attribute(const char* key, int64_t integer);
  Attribute(const char* key, float real);
  Attribute(const char* key, const char* text);
  Attribute(const char* key, DataType type);
  Attribute(const char* key, const Integers& integers);
  Attribute(const char* key, const Shape& shape);
  Attribute(const char* key, formats::WireWriter message) : name(key), value(std::move(message)) {}

  const char* name;
  formats::WireWriter value;  // an AttrValue message
};
using Attributes = std::vector<Attribute>;

// One argument of an op: a tensor, or a list of them.
struct Argument {
  Argument(Output tensor) : tensors{tensor} {}                                     // NOLINT(*-explicit-*)
  Argument(std::vector<Output> list) : tensors(std::move(list)), is_list(true) {}  // NOLINT(*-explicit-*)

  std::vector<Output> tensors;
  bool is_list = false;
};

// Adds ops to a graph, all on one device. Each is named SCOPE/TYPE, with a number if that is taken.
class OpWriter {
 public:
  OpWriter(TF_Graph* graph, std::string device) : graph_(graph), device_(std::move(device)) {}

  // With `compiled`, XLA is told to compile the scope's ops.
  void enter(std::string scope, bool compiled = false);

  // Returns the op's first output, if it has any. The op waits for those in `after`. Throws a RunError.
  Output add(const char* type, const std::vector<Argument>& arguments, const Attributes& attributes = {},
             const Operations& after = {});

  Output placeholder(DataType type, const Shape& shape);
  Output constant(DataType type, const Shape& shape, std::span<const std::byte> contents);
  Output scalar(float value, DataType type = DataType::kFloat);
  Output integers(const Integers& values);  // as int32, like the next two
  Output integers(const Integers& values, const Shape& shape);
  Output integer(int64_t value) { return integers({value}, {}); }
  Output text(std::string_view value);

  Output cast(Output x, DataType from, DataType to);
  Output reshape(Output x, const Shape& shape) { return add("Reshape", {x, integers(shape.sizes())}); }

 private:
  Output add_constant(DataType type, const Shape& shape, int field, std::string_view contents);

  TF_Graph* graph_;
  std::string device_;
  std::string scope_;
  bool compiled_ = false;
  std::map<std::string, int> uses_;  // of each name
};

}  // namespace cnnbench::engines::tensorflow
