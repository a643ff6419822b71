#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"

namespace cnnbench::inline base {

// The 16-bit types occur only inside engines, as the Storage of a float32 value.
enum class ElementType : uint8_t { kFloat32, kInt32, kUint8, kBfloat16, kFloat16 };

int64_t element_bytes(ElementType element);

struct TensorType {
  Shape shape;
  ElementType element = ElementType::kFloat32;

  int64_t bytes() const { return shape.elements() * element_bytes(element); }
  std::string to_string() const;  // "float32[32, 1001]"
  bool operator==(const TensorType&) const = default;
};

// A tensor in ordinary memory, for files and tests. A timed step uses none.
class HostTensor {
 public:
  explicit HostTensor(TensorType type);  // all zeros

  const TensorType& type() const { return type_; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // T must be the element type.
  template <typename T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  TensorType type_;
  std::vector<std::byte> bytes_;
};

}  // namespace cnnbench::inline base
