#include "formats/onnx.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "formats/protobuf.h"

namespace cnnbench::formats {
namespace {

namespace fs = std::filesystem;

// The numbers of onnx.proto's fields, by message.
enum ModelField : uint8_t { kModelGraph = 7, kModelOpset = 8 };
enum OpsetField : uint8_t { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField : uint8_t {
  kGraphNode = 1,
  kGraphInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12,
  kGraphSparse = 15
};
enum NodeField : uint8_t {
  kNodeInput = 1,
  kNodeOutput = 2,
  kNodeName = 3,
  kNodeOp = 4,
  kNodeAttribute = 5,
  kNodeDomain = 7
};
enum AttributeField : uint8_t {
  kAttributeName = 1,
  kAttributeFloat = 2,
  kAttributeInteger = 3,
  kAttributeText = 4,
  kAttributeTensor = 5,
  kAttributeFloats = 7,
  kAttributeIntegers = 8
};
enum TensorField : uint8_t {
  kTensorSizes = 1,
  kTensorType = 2,
  kTensorFloats = 4,
  kTensorInt32s = 5,
  kTensorInt64s = 7,
  kTensorName = 8,
  kTensorRaw = 9,
  kTensorDoubles = 10,
  kTensorUint64s = 11,
  kTensorExternal = 13,
  kTensorLocation = 14
};

// 0 for a type that is not known.
int64_t onnx_bytes_of(OnnxType type) {
  switch (type) {
    case OnnxType::kUint8:
    case OnnxType::kInt8:
    case OnnxType::kBool:
      return 1;
    case OnnxType::kUint16:
    case OnnxType::kInt16:
    case OnnxType::kFloat16:
    case OnnxType::kBfloat16:
      return 2;
    case OnnxType::kFloat:
    case OnnxType::kInt32:
    case OnnxType::kUint32:
      return 4;
    case OnnxType::kInt64:
    case OnnxType::kDouble:
    case OnnxType::kUint64:
      return 8;
  }
  return 0;
}

double from_half(uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double size = exponent == 0   ? std::ldexp(fraction, -24)
                      : exponent < 31 ? std::ldexp(fraction + 1024, exponent - 25)
                      : fraction == 0 ? INFINITY
                                      : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

double onnx_number(OnnxType type, std::string_view bytes) {
  const auto bits = load_little_endian<uint64_t>(bytes);
  switch (type) {
    case OnnxType::kFloat:
      return load_little_endian<float>(bytes);
    case OnnxType::kDouble:
      return load_little_endian<double>(bytes);
    case OnnxType::kFloat16:
      return from_half(bits);
    case OnnxType::kBfloat16:
      return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case OnnxType::kInt8:
    case OnnxType::kInt16:
    case OnnxType::kInt32:
    case OnnxType::kInt64: {
      const size_t unused = 64 - 8 * bytes.size();
      return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
    }
    default:
      return static_cast<double>(bits);
  }
}

// The last value of a string or a message.
std::string_view onnx_field(std::string_view message, int number) {
  std::string_view value;
  for (WireReader reader(message); const auto payload = reader.next_bytes_field(number);) {
    value = *payload;
  }
  return value;
}

void append_varints(std::string_view payload, std::vector<int64_t>& values) {
  for (WireReader reader(payload); !reader.at_end();) {
    values.push_back(static_cast<int64_t>(reader.read_varint()));
  }
}

bool is_own_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// ValueInfoProto.type.tensor_type holds the element type and the shape, whose dimensions have a number or a
// name.
OnnxInput parse_onnx_input(std::string_view message) {
  const std::string_view tensor_type = onnx_field(onnx_field(message, 2), 1);
  OnnxInput input{.name = std::string(onnx_field(message, 1)),
                  .type = static_cast<OnnxType>(integer_field(tensor_type, 1))};
  if (const auto shape = WireReader(tensor_type).next_bytes_field(2)) {
    input.sizes.emplace();
    for (WireReader reader(*shape); const auto dimension = reader.next_bytes_field(1);) {
      input.sizes->push_back(std::max<int64_t>(integer_field(*dimension, 1), 0));
    }
  }
  return input;
}

class OnnxParser {
 public:
  OnnxParser(std::shared_ptr<const InputFile> file, std::string_view bytes)
      : file_(std::move(file)), bytes_(bytes) {}

  OnnxFile parse() {
    OnnxFile model;
    for (WireReader reader(bytes_); const auto opset = reader.next_bytes_field(kModelOpset);) {
      if (is_own_domain(onnx_field(*opset, kOpsetDomain))) {
        model.opset = integer_field(*opset, kOpsetVersion);
      }
    }
    for (WireReader reader(onnx_field(bytes_, kModelGraph)); const auto field = reader.next_field();) {
      if (field->number == kGraphNode) {
        model.nodes.push_back(parse_node(field->payload));
      } else if (field->number == kGraphInitializer) {
        model.initializers.push_back(parse_tensor(field->payload));
      } else if (field->number == kGraphInput) {
        model.inputs.push_back(parse_onnx_input(field->payload));
      } else if (field->number == kGraphOutput) {
        model.outputs.emplace_back(onnx_field(field->payload, 1));
      } else if (field->number == kGraphSparse) {
        throw RunError(formatted(
            "'{}' has sparse initializers, which cnnbench does not read. Export it with dense ones.",
            file_->path().string()));
      }
      if (std::max({std::ssize(model.nodes), std::ssize(model.initializers), std::ssize(model.inputs),
                    std::ssize(model.outputs)}) > kMostOnnxNodes) {
        throw RunError(formatted(
            "'{}' has over {} nodes or tensors, which is cnnbench's limit. Export a smaller network.",
            file_->path().string(), kMostOnnxNodes));
      }
    }
    if (model.inputs.empty() || model.outputs.empty() || model.opset == 0) {
      throw FormatError(model.outputs.empty()  ? "it has no graph with an output"
                        : model.inputs.empty() ? "its graph has no input"
                                               : "it names no opset");
    }
    return model;
  }

 private:
  OnnxNode parse_node(std::string_view message) {
    constexpr size_t kMostParts = 10'000;
    const std::string_view domain = onnx_field(message, kNodeDomain);
    OnnxNode node{.name = std::string(onnx_field(message, kNodeName)),
                  .op = (is_own_domain(domain) ? "" : std::string(domain) + ".") +
                        std::string(onnx_field(message, kNodeOp))};
    for (WireReader reader(message); const auto field = reader.next_field();) {
      if (field->number == kNodeInput || field->number == kNodeOutput) {
        (field->number == kNodeInput ? node.inputs : node.outputs).emplace_back(field->payload);
      } else if (field->number == kNodeAttribute) {
        node.attributes[std::string(onnx_field(field->payload, kAttributeName))] =
            parse_attribute(field->payload);
      }
      if (node.inputs.size() + node.outputs.size() + node.attributes.size() > kMostParts) {
        throw FormatError(
            formatted("node '{}' has over {} inputs, outputs and attributes", node.name, kMostParts));
      }
    }
    return node;
  }

  OnnxAttribute parse_attribute(std::string_view message) {
    OnnxAttribute attribute{.text = std::string(onnx_field(message, kAttributeText))};
    for (WireReader reader(message); const auto field = reader.next_field();) {
      if (field->number == kAttributeInteger || field->number == kAttributeIntegers) {
        append_varints(field->payload, attribute.integers);
      } else if (field->number == kAttributeFloat || field->number == kAttributeFloats) {
        for (WireReader floats(field->payload); !floats.at_end();) {
          attribute.floats.push_back(floats.read_float());
        }
      } else if (field->number == kAttributeTensor) {
        attribute.tensor = parse_tensor(field->payload);
      }
    }
    return attribute;
  }

  OnnxTensor parse_tensor(std::string_view message) {
    OnnxTensor tensor{.name = std::string(onnx_field(message, kTensorName)),
                      .type = static_cast<OnnxType>(integer_field(message, kTensorType))};
    const int64_t width = onnx_bytes_of(tensor.type);
    std::vector<int64_t> sizes;
    std::map<std::string_view, std::string_view> external;
    int64_t raw_bytes = 0;
    for (WireReader reader(message); const auto field = reader.next_field();) {
      const int64_t number = field->number;
      if (number == kTensorSizes) {
        append_varints(field->payload, sizes);
      } else if (number == kTensorRaw) {
        tensor.file = file_;
        tensor.offset = field->payload.data() - bytes_.data();
        raw_bytes = std::ssize(field->payload);
      } else if (number == kTensorFloats || number == kTensorDoubles) {
        tensor.bytes += field->payload;
      } else if (number == kTensorInt32s || number == kTensorInt64s || number == kTensorUint64s) {
        for (WireReader integers(field->payload); !integers.at_end();) {
          const uint64_t value = integers.read_varint();
          tensor.bytes.append(reinterpret_cast<const char*>(&value), width);
        }
      } else if (number == kTensorExternal) {
        external[onnx_field(field->payload, 1)] = onnx_field(field->payload, 2);
      }
    }
    try {
      tensor.shape = checked_onnx_shape(std::move(sizes));
    } catch (const FormatError& error) {
      throw FormatError(formatted("in tensor '{}', {}", tensor.name, error.what()));
    }
    const int64_t needed = tensor.shape.elements() * width;
    const int64_t held = tensor.file ? raw_bytes : std::ssize(tensor.bytes);
    if (integer_field(message, kTensorLocation) == 1) {
      find_external_data(tensor, external, needed);
    } else if (width > 0 && held != needed) {
      throw FormatError(formatted("tensor '{}' of shape {} needs {} bytes, and has {}", tensor.name,
                                  tensor.shape.to_string(), needed, held));
    }
    return tensor;
  }

  void find_external_data(OnnxTensor& tensor, std::map<std::string_view, std::string_view>& keys,
                          int64_t needed) {
    const auto number = [&](std::string_view key, int64_t otherwise) {
      const std::optional<int64_t> value = keys.contains(key) ? integer_from<int64_t>(keys[key]) : otherwise;
      if (!value || *value < 0) {
        throw FormatError(formatted("the {} of tensor '{}' is '{}'", key, tensor.name, keys[key]));
      }
      return *value;
    };
    const std::string location(keys["location"]);
    std::shared_ptr<const InputFile>& data = data_files_[location];
    data = data ? data : open_data_file(location);
    tensor.file = data;
    tensor.offset = number("offset", 0);
    if (const int64_t length = number("length", needed); is_known(tensor.type) && length != needed) {
      throw FormatError(formatted("tensor '{}' of shape {} needs {} bytes, and has {} in '{}'", tensor.name,
                                  tensor.shape.to_string(), needed, length, location));
    }
    if (tensor.offset > data->size() - needed) {
      throw RunError(formatted(
          "'{}' is too short: it has {} bytes, and tensor '{}' of '{}' needs {} from byte {} on. Copy that "
          "file again, or fetch it with 'git lfs pull'.",
          data->path().string(), data->size(), tensor.name, file_->path().string(), needed, tensor.offset));
    }
  }

  // A model from a stranger must not get a private file read as weights, which a run may then save. Where the
  // model is itself a link, as in Hugging Face's cache, its data may also lie in its target's folder.
  std::shared_ptr<const InputFile> open_data_file(const std::string& location) const {
    const fs::path model = fs::absolute(file_->path());
    std::error_code failure;
    const fs::path real_folder = fs::canonical(model, failure).parent_path();
    const fs::path named_folder = fs::canonical(model.parent_path(), failure);
    const fs::path named = named_folder / location;
    const fs::path data =
        fs::weakly_canonical(exists(named, failure) ? named : real_folder / location, failure);
    const auto lies_in = [&](const fs::path& folder) {
      return !folder.empty() && std::ranges::mismatch(folder, data).in1 == folder.end();
    };
    if (location.find('\0') != std::string::npos || fs::path(location).is_absolute() ||
        !(lies_in(named_folder) || lies_in(real_folder))) {
      throw RunError(formatted(
          "'{}' takes its weights from '{}', which leads outside the model's folder. cnnbench reads external "
          "data only from that folder: save the model again with its data beside it.",
          file_->path().string(), location.substr(0, location.find('\0'))));
    }
    if (!exists(data, failure)) {
      throw RunError(
          formatted("'{}' keeps its weights in '{}', which is missing. Copy that file into the model's "
                    "folder, under that name.",
                    file_->path().string(), location));
    }
    return std::make_shared<const InputFile>(data);
  }

  std::shared_ptr<const InputFile> file_;
  std::string_view bytes_;
  std::map<std::string, std::shared_ptr<const InputFile>> data_files_;
};

// What people save under an ONNX file's name by mistake. Empty if it is none of those.
std::string_view mistaken_for_onnx(std::string_view start) {
  if (start.empty()) {
    return "is empty. Export or copy it again.";
  }
  if (start.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the model itself. Run 'git lfs pull' in its repository.";
  }
  if (start.starts_with("PK\3\4") || start.starts_with('\x80')) {
    return "is a zip archive or a pickle, as PyTorch saves them, and not ONNX. Export the model with "
           "torch.onnx.export().";
  }
  if (start.starts_with("\x1f\x8b")) {
    return "is compressed. Unpack it first.";
  }
  return trim(start).starts_with('<') ? "is a web page, not a model. Download the raw file." : "";
}

}  // namespace

bool is_float(OnnxType type) {
  return type == OnnxType::kFloat || type == OnnxType::kDouble || type == OnnxType::kFloat16 ||
         type == OnnxType::kBfloat16;
}

bool is_known(OnnxType type) { return onnx_bytes_of(type) > 0; }

Shape checked_onnx_shape(std::vector<int64_t> sizes) {
  if (std::ssize(sizes) > kMostOnnxAxes) {
    throw FormatError(formatted("a shape has {} axes, and the limit is {}", sizes.size(), kMostOnnxAxes));
  }
  double elements = 1;
  for (const int64_t size : sizes) {
    elements *= size < 0 ? INFINITY : static_cast<double>(std::max<int64_t>(size, 1));
  }
  Shape shape(std::move(sizes));
  if (elements > kMostOnnxElements) {
    throw FormatError(formatted("the shape {} has a negative size, or over {} elements", shape.to_string(),
                                kMostOnnxElements));
  }
  return shape;
}

std::vector<double> OnnxTensor::numbers() const {
  const int64_t width = onnx_bytes_of(type);
  if (width == 0) {
    throw FormatError(formatted("tensor '{}' has data type {}, which cnnbench does not read", name,
                                static_cast<int>(type)));
  }
  const std::string raw = file ? file->read_string(offset, shape.elements() * width) : bytes;
  std::vector<double> values(shape.elements());
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = onnx_number(type, std::string_view(raw).substr(index * width, width));
  }
  return values;
}

void OnnxTensor::read_floats(std::span<float> values) const {
  if (file && type == OnnxType::kFloat) {
    file->read(offset, std::as_writable_bytes(values));
  } else {
    std::ranges::copy(numbers(), values.begin());
  }
}

OnnxFile read_onnx_file(const fs::path& path) {
  constexpr int64_t kLargestMessage = int64_t{1} << 31;  // protobuf's own limit
  const auto file = std::make_shared<const InputFile>(path);
  if (const std::string_view mistake = mistaken_for_onnx(file->read_start(64)); !mistake.empty()) {
    throw RunError(formatted("'{}' {}", path.string(), mistake));
  }
  if (file->size() > kLargestMessage) {
    throw RunError(
        formatted("'{}' has {}, and an ONNX file can hold 2 GiB. Save its weights as external data.",
                  path.string(), format_bytes(file->size())));
  }
  try {
    return OnnxParser(file, file->read_string(0, file->size())).parse();
  } catch (const FormatError& error) {
    throw RunError(formatted("'{}' is damaged, cut short or not an ONNX file: {}. Export or copy it again.",
                             path.string(), error.what()));
  }
}

}  // namespace cnnbench::formats
