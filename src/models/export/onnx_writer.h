#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/shape.h"
#include "formats/protobuf.h"

namespace cnnbench::models::exporting {

using Integers = std::vector<int64_t>;

struct Attribute {
  std::string_view name;
  std::variant<int64_t, float, Integers, std::string_view> value;
};

// Collects the nodes of an ONNX graph, and encodes the model. Tensors go by their names.
class OnnxWriter {
 public:
  static constexpr int64_t kOpset = 20;  // the first with Gelu

  struct Initializer {
    std::string name;
    Shape shape;
  };

  // No new name will be this one.
  void reserve(const std::string& name) { names_.insert(name); }
  std::string new_name(std::string_view wish);

  // The shapes of both lack the batch's axis, which is open.
  std::string add_input(std::string_view name, const Shape& example);
  void set_output(const std::string& tensor, std::string_view name, const Shape& example);

  // Each returns the node's one output. An empty input is one that is left out.
  std::string add(std::string_view op, const std::vector<std::string>& inputs,
                  const std::vector<Attribute>& attributes = {});
  std::string constant(const Shape& shape, std::span<const float> values);
  std::string scalar(float value) { return constant({}, {&value, 1}); }
  std::string integers(const Integers& values);

  void add_initializer(Initializer initializer) { initializers_.push_back(std::move(initializer)); }

  // Of the whole file.
  int64_t bytes() const;
  // Gives `write` the file in pieces, and asks for the values of one initializer at a time.
  void encode(const std::function<std::vector<float>(const Initializer&)>& values_of,
              const std::function<void(std::string_view)>& write) const;

 private:
  struct OnnxNode {
    formats::WireWriter message;  // without its output
    std::string output;
  };

  std::string add_constant(const formats::WireWriter& tensor);
  std::string start_of_file() const;  // all but the initializers

  std::set<std::string> names_;
  std::map<std::string, int, std::less<>> counts_;  // of each wish
  std::vector<OnnxNode> nodes_;
  std::vector<Initializer> initializers_;
  formats::WireWriter inputs_and_outputs_;  // fields of the graph
};

}  // namespace cnnbench::models::exporting
