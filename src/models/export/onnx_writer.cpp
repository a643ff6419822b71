#include "models/export/onnx_writer.h"

#include <utility>

#include "graph/builder.h"

namespace cnnbench::models::exporting {
namespace {

using formats::WireWriter;

// The numbers of onnx.proto: each message's fields, and two enums.
struct ModelProto {
  enum { kIrVersion = 1, kProducerName = 2, kGraph = 7, kOpsetImport = 8 };
};
struct OperatorSetIdProto {
  enum { kDomain = 1, kVersion = 2 };
};
struct GraphProto {
  enum { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12 };
};
struct NodeProto {
  enum { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5 };
};
struct AttributeProto {
  enum { kName = 1, kF = 2, kI = 3, kS = 4, kT = 5, kInts = 8, kType = 20 };
  enum { kIsFloat = 1, kIsInt = 2, kIsString = 3, kIsTensor = 4, kIsInts = 7 };
};
struct TensorProto {
  enum { kDims = 1, kDataType = 2, kName = 8, kRawData = 9 };
  enum { kIsFloat = 1, kIsInt64 = 7 };
};
// With the messages inside it.
struct ValueInfoProto {
  enum { kName = 1, kType = 2, kTensorType = 1, kElemType = 1, kShape = 2 };
  enum { kDim = 1, kDimValue = 1, kDimParam = 2 };
};

constexpr int64_t kIrVersionOfOpset = 9;

template <typename Element>
std::string_view raw_data(std::span<const Element> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// What goes before that many bytes of a string or a message. It differs from a varint field only in the wire
// type, which is in the lowest bits.
std::string field_start(int number, int64_t bytes) {
  std::string start = WireWriter().add_integer(number, bytes).bytes();
  start[0] = static_cast<char>(start[0] | static_cast<char>(formats::WireType::kBytes));
  return start;
}

WireWriter tensor_without_data(const Shape& shape, int64_t type) {
  WireWriter tensor;
  for (const int64_t size : shape.sizes()) {
    tensor.add_integer(TensorProto::kDims, size);
  }
  return tensor.add_integer(TensorProto::kDataType, type);
}

int64_t data_bytes(const OnnxWriter::Initializer& initializer) {
  return initializer.shape.elements() * int64_t{sizeof(float)};
}

// The graph's field, up to the tensor's values.
std::string start_of_initializer(const OnnxWriter::Initializer& initializer) {
  const std::string tensor = tensor_without_data(initializer.shape, TensorProto::kIsFloat)
                                 .add_bytes(TensorProto::kName, initializer.name)
                                 .bytes() +
                             field_start(TensorProto::kRawData, data_bytes(initializer));
  return field_start(GraphProto::kInitializer, std::ssize(tensor) + data_bytes(initializer)) + tensor;
}

int64_t encoded_bytes(const std::vector<OnnxWriter::Initializer>& initializers) {
  int64_t total = 0;
  for (const OnnxWriter::Initializer& initializer : initializers) {
    total += std::ssize(start_of_initializer(initializer)) + data_bytes(initializer);
  }
  return total;
}

WireWriter attribute_message(const Attribute& attribute) {
  using Proto = AttributeProto;
  WireWriter message;
  message.add_bytes(Proto::kName, attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    return message.add_integer(Proto::kI, *integer).add_integer(Proto::kType, Proto::kIsInt);
  }
  if (const auto* real = std::get_if<float>(&attribute.value)) {
    return message.add_float(Proto::kF, *real).add_integer(Proto::kType, Proto::kIsFloat);
  }
  if (const auto* text = std::get_if<std::string_view>(&attribute.value)) {
    return message.add_bytes(Proto::kS, *text).add_integer(Proto::kType, Proto::kIsString);
  }
  for (const int64_t integer : std::get<Integers>(attribute.value)) {
    message.add_integer(Proto::kInts, integer);
  }
  return message.add_integer(Proto::kType, Proto::kIsInts);
}

WireWriter batch_of_floats(const std::string& name, const Shape& example) {
  using Proto = ValueInfoProto;
  WireWriter shape;
  shape.add_message(Proto::kDim, WireWriter().add_bytes(Proto::kDimParam, "batch"));
  for (const int64_t size : example.sizes()) {
    shape.add_message(Proto::kDim, WireWriter().add_integer(Proto::kDimValue, size));
  }
  const WireWriter type =
      WireWriter().add_integer(Proto::kElemType, TensorProto::kIsFloat).add_message(Proto::kShape, shape);
  return WireWriter()
      .add_bytes(Proto::kName, name)
      .add_message(Proto::kType, WireWriter().add_message(Proto::kTensorType, type));
}

}  // namespace

std::string OnnxWriter::new_name(std::string_view wish) {
  for (int& count = counts_[std::string(wish)];;) {
    std::string name = graph::numbered_name(wish, count++);
    if (names_.insert(name).second) {
      return name;
    }
  }
}

std::string OnnxWriter::add_input(std::string_view name, const Shape& example) {
  std::string tensor = new_name(name);
  inputs_and_outputs_.add_message(GraphProto::kInput, batch_of_floats(tensor, example));
  return tensor;
}

void OnnxWriter::set_output(const std::string& tensor, std::string_view name, const Shape& example) {
  if (nodes_.empty() || nodes_.back().output != tensor) {
    add("Identity", {tensor});
  }
  nodes_.back().output = new_name(name);
  inputs_and_outputs_.add_message(GraphProto::kOutput, batch_of_floats(nodes_.back().output, example));
}

std::string OnnxWriter::add(std::string_view op, const std::vector<std::string>& inputs,
                            const std::vector<Attribute>& attributes) {
  OnnxNode& node = nodes_.emplace_back(OnnxNode{.output = new_name(op)});
  for (const std::string& input : inputs) {
    node.message.add_bytes(NodeProto::kInput, input);
  }
  node.message.add_bytes(NodeProto::kName, node.output).add_bytes(NodeProto::kOpType, op);
  for (const Attribute& attribute : attributes) {
    node.message.add_message(NodeProto::kAttribute, attribute_message(attribute));
  }
  return node.output;
}

// A node, since whoever trains the file takes an initializer for a weight.
std::string OnnxWriter::add_constant(const WireWriter& tensor) {
  std::string name = add("Constant", {});
  nodes_.back().message.add_message(NodeProto::kAttribute,
                                    WireWriter()
                                        .add_bytes(AttributeProto::kName, "value")
                                        .add_message(AttributeProto::kT, tensor)
                                        .add_integer(AttributeProto::kType, AttributeProto::kIsTensor));
  return name;
}

std::string OnnxWriter::constant(const Shape& shape, std::span<const float> values) {
  return add_constant(
      tensor_without_data(shape, TensorProto::kIsFloat).add_bytes(TensorProto::kRawData, raw_data(values)));
}

std::string OnnxWriter::integers(const Integers& values) {
  return add_constant(tensor_without_data({std::ssize(values)}, TensorProto::kIsInt64)
                          .add_bytes(TensorProto::kRawData, raw_data(std::span(values))));
}

std::string OnnxWriter::start_of_file() const {
  WireWriter graph;
  for (OnnxNode node : nodes_) {
    graph.add_message(GraphProto::kNode, node.message.add_bytes(NodeProto::kOutput, node.output));
  }
  const std::string fields =
      graph.add_bytes(GraphProto::kName, "network").bytes() + inputs_and_outputs_.bytes();
  const WireWriter opset = WireWriter()
                               .add_bytes(OperatorSetIdProto::kDomain, "")
                               .add_integer(OperatorSetIdProto::kVersion, kOpset);
  const WireWriter model = WireWriter()
                               .add_integer(ModelProto::kIrVersion, kIrVersionOfOpset)
                               .add_bytes(ModelProto::kProducerName, "cnnbench")
                               .add_message(ModelProto::kOpsetImport, opset);
  return model.bytes() + field_start(ModelProto::kGraph, std::ssize(fields) + encoded_bytes(initializers_)) +
         fields;
}

int64_t OnnxWriter::bytes() const { return std::ssize(start_of_file()) + encoded_bytes(initializers_); }

void OnnxWriter::encode(const std::function<std::vector<float>(const Initializer&)>& values_of,
                        const std::function<void(std::string_view)>& write) const {
  write(start_of_file());
  for (const Initializer& initializer : initializers_) {
    write(start_of_initializer(initializer));
    const std::vector<float> values = values_of(initializer);
    write(raw_data(std::span(values)));
  }
}

}  // namespace cnnbench::models::exporting
