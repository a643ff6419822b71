#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "formats/input_file.h"

// The messages of onnx.proto that a network needs. What the nodes mean is left to models/onnx/.

namespace cnnbench::formats {

constexpr int64_t kMostOnnxNodes = 100'000;
constexpr int kMostOnnxAxes = 8;
constexpr int64_t kMostOnnxElements = int64_t{1} << 31;  // of one tensor

// TensorProto.DataType
enum class OnnxType : int32_t {
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

bool is_float(OnnxType type);
bool is_known(OnnxType type);  // one of those above

// Throws a FormatError if a size is negative, or the shape is past a limit.
Shape checked_onnx_shape(std::vector<int64_t> sizes);

// Its elements stay in their file until they are asked for.
struct OnnxTensor {
  std::string name;
  OnnxType type = OnnxType::kFloat;
  Shape shape;
  std::shared_ptr<const InputFile> file;  // if set, they lie there from `offset` on, and else in `bytes`
  int64_t offset = 0;
  std::string bytes;

  // Both throw a FormatError unless is_known(type).
  std::vector<double> numbers() const;
  void read_floats(std::span<float> values) const;
};

struct OnnxAttribute {
  std::vector<int64_t> integers;  // one, or a list
  std::vector<float> floats;
  std::string text;
  std::optional<OnnxTensor> tensor;
};

struct OnnxNode {
  std::string name;
  std::string op;                   // with its domain in front, unless that is ONNX's own
  std::vector<std::string> inputs;  // an empty name leaves an optional input out
  std::vector<std::string> outputs;
  std::map<std::string, OnnxAttribute, std::less<>> attributes;
};

struct OnnxInput {
  std::string name;
  OnnxType type = OnnxType::kFloat;
  std::optional<std::vector<int64_t>> sizes;  // 0 for an axis that is left open
};

struct OnnxFile {
  int64_t opset = 0;
  std::vector<OnnxNode> nodes;
  std::vector<OnnxTensor> initializers;
  std::vector<OnnxInput> inputs;
  std::vector<std::string> outputs;
};

// Throws a RunError that names the file and its fault. External data must lie in the model's folder or below
// it, and is checked to be all there.
OnnxFile read_onnx_file(const std::filesystem::path& path);

}  // namespace cnnbench::formats
