#include "engines/tensorflow/op_writer.h"

#include <algorithm>
#include <cctype>

#include "engines/tensorflow/session.h"
#include "formats/protobuf.h"

namespace cnnbench::engines::tensorflow {
namespace {

// The field numbers of attr_value.proto and tensor.proto.
namespace attr_value {
constexpr int kList = 1;
constexpr int kText = 2;
constexpr int kInteger = 3;
constexpr int kReal = 4;
constexpr int kFlag = 5;
constexpr int kType = 6;
constexpr int kShape = 7;
constexpr int kTensor = 8;
}  // namespace attr_value

namespace tensor_proto {
constexpr int kType = 1;
constexpr int kShape = 2;
constexpr int kContent = 4;
constexpr int kString = 8;
}  // namespace tensor_proto

}  // namespace

Attribute::Attribute(const char* key, bool flag) : name(key) {
  value.add_integer(attr_value::kFlag, flag ? 1 : 0);
}

Attribute::Attribute(const char* key, int64_t integer) : name(key) {
  value.add_integer(attr_value::kInteger, integer);
}

Attribute::Attribute(const char* key, float real) : name(key) { value.add_float(attr_value::kReal, real); }

Attribute::Attribute(const char* key, const char* text) : name(key) {
  value.add_bytes(attr_value::kText, text);
}

Attribute::Attribute(const char* key, DataType type) : name(key) {
  value.add_integer(attr_value::kType, static_cast<int>(type));
}

Attribute::Attribute(const char* key, const Integers& integers) : name(key) {
  formats::WireWriter list;
  for (const int64_t integer : integers) {
    list.add_integer(attr_value::kInteger, integer);
  }
  value.add_message(attr_value::kList, list);
}

Attribute::Attribute(const char* key, const Shape& shape) : name(key) {
  value.add_message(attr_value::kShape, formats::shape_message(shape));
}

void OpWriter::enter(std::string scope, bool compiled) {
  // A model file may name its layers with letters that TensorFlow refuses.
  const auto is_refused = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '/'; };
  std::ranges::replace_if(scope, is_refused, '_');
  scope_ = std::move(scope);
  compiled_ = compiled;
}

Output OpWriter::add(const char* type, const std::vector<Argument>& arguments, const Attributes& attributes,
                     const Operations& after) {
  std::string name = scope_ + "/" + type;
  if (const int earlier = uses_[name]++; earlier > 0) {
    name += "_" + std::to_string(earlier);
  }
  const CApi& api = c_api();
  TF_OperationDescription* description = api.new_operation(graph_, type, name.c_str());
  api.set_device(description, device_.c_str());
  for (const Argument& argument : arguments) {
    if (argument.is_list) {
      api.add_input_list(description, argument.tensors.data(), static_cast<int>(argument.tensors.size()));
    } else {
      api.add_input(description, argument.tensors.front());
    }
  }
  for (TF_Operation* operation : after) {
    api.add_control_input(description, operation);
  }
  Attributes all = attributes;
  if (compiled_) {
    all.insert(all.end(), {{"_XlaCompile", true}, {"_XlaScope", "step"}});
  }
  const Status status;
  for (const Attribute& attribute : all) {
    const std::string& bytes = attribute.value.bytes();
    api.set_attr_value_proto(description, attribute.name, bytes.data(), bytes.size(), status.get());
    status.check("set an attribute of " + name);
  }
  TF_Operation* operation = api.finish_operation(description, status.get());
  status.check("add the op " + name);
  return {.operation = operation};
}

Output OpWriter::placeholder(DataType type, const Shape& shape) {
  return add("Placeholder", {}, {{"dtype", type}, {"shape", shape}});
}

Output OpWriter::add_constant(DataType type, const Shape& shape, int field, std::string_view contents) {
  formats::WireWriter tensor;
  tensor.add_integer(tensor_proto::kType, static_cast<int>(type))
      .add_message(tensor_proto::kShape, formats::shape_message(shape))
      .add_bytes(field, contents);
  return add("Const", {},
             {{"dtype", type}, {"value", formats::WireWriter().add_message(attr_value::kTensor, tensor)}});
}

Output OpWriter::constant(DataType type, const Shape& shape, std::span<const std::byte> contents) {
  return add_constant(type, shape, tensor_proto::kContent,
                      {reinterpret_cast<const char*>(contents.data()), contents.size()});
}

Output OpWriter::scalar(float value, DataType type) {
  return cast(constant(DataType::kFloat, {}, std::as_bytes(std::span(&value, 1))), DataType::kFloat, type);
}

Output OpWriter::integers(const Integers& values) { return integers(values, {std::ssize(values)}); }

Output OpWriter::integers(const Integers& values, const Shape& shape) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  return constant(DataType::kInt32, shape, std::as_bytes(std::span(narrow)));
}

Output OpWriter::text(std::string_view value) {
  return add_constant(DataType::kString, {}, tensor_proto::kString, value);
}

Output OpWriter::cast(Output x, DataType from, DataType to) {
  return from == to ? x : add("Cast", {x}, {{"DstT", to}});
}

}  // namespace cnnbench::engines::tensorflow
