#include "formats/graph_def_text.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "base/text.h"
#include "formats/input_file.h"
#include "formats/protobuf.h"

namespace cnnbench::formats {
namespace {

enum class ProtoType : uint8_t {
  kInteger,
  kUnsigned,
  kBoolean,
  kDataType,
  kFloat,
  kText,
  // The rest are messages.
  kGraph,
  kVersions,
  kNode,
  kAttributeEntry,
  kAttribute,
  kList,
  kNamedAttributes,
  kTensor,
  kShape,
  kDimension,
  kLibrary,
  kFunction,
  kSignature,
  kArgument,
  kTextEntry,
};

struct ProtoField {
  ProtoType message;
  int number;
  std::string_view name;
  ProtoType type;
};

// What graphs of convolutional networks use of graph.proto and the files that it imports.
constexpr auto kGraphFields = [] {
  using enum ProtoType;
  return std::to_array<ProtoField>({
      {kGraph, 1, "node", kNode},
      {kGraph, 2, "library", kLibrary},
      {kGraph, 4, "versions", kVersions},
      {kVersions, 1, "producer", kInteger},
      {kVersions, 2, "min_consumer", kInteger},
      {kNode, 1, "name", kText},
      {kNode, 2, "op", kText},
      {kNode, 3, "input", kText},
      {kNode, 4, "device", kText},
      {kNode, 5, "attr", kAttributeEntry},
      {kAttributeEntry, 1, "key", kText},
      {kAttributeEntry, 2, "value", kAttribute},
      {kAttribute, 1, "list", kList},
      {kAttribute, 2, "s", kText},
      {kAttribute, 3, "i", kInteger},
      {kAttribute, 4, "f", kFloat},
      {kAttribute, 5, "b", kBoolean},
      {kAttribute, 6, "type", kDataType},
      {kAttribute, 7, "shape", kShape},
      {kAttribute, 8, "tensor", kTensor},
      {kAttribute, 10, "func", kNamedAttributes},
      {kList, 2, "s", kText},
      {kList, 3, "i", kInteger},
      {kList, 4, "f", kFloat},
      {kList, 5, "b", kBoolean},
      {kList, 6, "type", kDataType},
      {kList, 7, "shape", kShape},
      {kNamedAttributes, 1, "name", kText},
      {kNamedAttributes, 2, "attr", kAttributeEntry},
      {kTensor, 1, "dtype", kDataType},
      {kTensor, 2, "tensor_shape", kShape},
      {kTensor, 4, "tensor_content", kText},
      {kTensor, 5, "float_val", kFloat},
      {kTensor, 7, "int_val", kInteger},
      {kTensor, 8, "string_val", kText},
      {kTensor, 10, "int64_val", kInteger},
      {kTensor, 11, "bool_val", kBoolean},
      {kTensor, 13, "half_val", kInteger},
      {kTensor, 17, "uint64_val", kUnsigned},
      {kShape, 2, "dim", kDimension},
      {kShape, 3, "unknown_rank", kBoolean},
      {kDimension, 1, "size", kInteger},
      {kLibrary, 1, "function", kFunction},
      {kFunction, 1, "signature", kSignature},
      {kFunction, 3, "node_def", kNode},
      {kFunction, 4, "ret", kTextEntry},
      {kFunction, 5, "attr", kAttributeEntry},
      {kFunction, 6, "control_ret", kTextEntry},
      {kSignature, 1, "name", kText},
      {kSignature, 2, "input_arg", kArgument},
      {kSignature, 3, "output_arg", kArgument},
      {kSignature, 17, "is_stateful", kBoolean},
      {kSignature, 20, "control_output", kText},
      {kArgument, 1, "name", kText},
      {kArgument, 3, "type", kDataType},
      {kTextEntry, 1, "key", kText},
      {kTextEntry, 2, "value", kText},
  });
}();

// The text form takes an enumerator's number too.
std::string data_type_name(uint64_t number) {
  constexpr std::array kNames = {"INVALID",    "FLOAT",  "DOUBLE",    "INT32",   "UINT8",   "INT16",
                                 "INT8",       "STRING", "COMPLEX64", "INT64",   "BOOL",    "QINT8",
                                 "QUINT8",     "QINT32", "BFLOAT16",  "QINT16",  "QUINT16", "UINT16",
                                 "COMPLEX128", "HALF",   "RESOURCE",  "VARIANT", "UINT32",  "UINT64"};
  return number < kNames.size() ? std::string("DT_") + kNames.at(number) : std::to_string(number);
}

std::string next_number(WireReader& reader, ProtoType type) {
  if (type == ProtoType::kFloat) {
    return formatted("{}", reader.read_float());
  }
  const uint64_t number = reader.read_varint();
  if (type == ProtoType::kBoolean) {
    return number != 0 ? "true" : "false";
  }
  if (type == ProtoType::kDataType) {
    return data_type_name(number);
  }
  return type == ProtoType::kUnsigned ? std::to_string(number) : std::to_string(static_cast<int64_t>(number));
}

// NOLINTNEXTLINE(misc-no-recursion): to a depth that is checked
void append_message(std::string_view bytes, ProtoType message, size_t depth, std::string& text) {
  constexpr size_t kDeepest = 100;  // protobuf's own limit
  if (depth > kDeepest) {
    throw FormatError(formatted("its messages are nested more than {} deep", kDeepest));
  }
  const std::string indent(2 * depth, ' ');
  for (WireReader reader(bytes); const std::optional<WireField> wire = reader.next_field();) {
    const auto* field = std::ranges::find_if(kGraphFields, [&](const ProtoField& known) {
      return known.message == message && known.number == wire->number;
    });
    if (field == kGraphFields.end()) {
      continue;
    }
    const std::string start = indent + std::string(field->name);
    if (field->type >= ProtoType::kGraph) {
      text += start + " {\n";
      append_message(wire->payload, field->type, depth + 1, text);
      text += indent + "}\n";
    } else if (field->type == ProtoType::kText) {
      text += start + ": " + text_proto_string(wire->payload) + "\n";
    } else {
      for (WireReader numbers(wire->payload); !numbers.at_end();) {
        text += start + ": " + next_number(numbers, field->type) + "\n";
      }
    }
  }
}

}  // namespace

std::string format_graph_def(std::string_view bytes) {
  std::string text;
  append_message(bytes, ProtoType::kGraph, 0, text);
  return text;
}

}  // namespace cnnbench::formats
