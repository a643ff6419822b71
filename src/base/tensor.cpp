#include "base/tensor.h"

#include <utility>

namespace cnnbench {

int64_t element_bytes(ElementType element) { return element == ElementType::kUint8 ? 1 : 4; }

std::string TensorType::to_string() const {
  switch (element) {
    case ElementType::kInt32:
      return "int32" + shape.to_string();
    case ElementType::kUint8:
      return "uint8" + shape.to_string();
    case ElementType::kFloat32:
      break;
  }
  return "float32" + shape.to_string();
}

HostTensor::HostTensor(TensorType type) : type_(std::move(type)), bytes_(type_.bytes()) {}

}  // namespace cnnbench
