#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cnnbench {

// An Epilogue's tensors; null for the parts that it lacks.
struct EpilogueData {
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* addend = nullptr;
  bool relu = false;

  // For the part of the output that begins `elements` into it, at channel `channel`.
  EpilogueData at(int64_t elements, int64_t channel = 0) const {
    return {.scale = scale != nullptr ? scale + channel : nullptr,
            .shift = shift != nullptr ? shift + channel : nullptr,
            .addend = addend != nullptr ? addend + elements : nullptr,
            .relu = relu};
  }
};

// Where a node's tensors lie. Fixed when the program is compiled.
struct Operands {
  std::vector<std::byte*> inputs;
  std::vector<std::byte*> outputs;
  EpilogueData epilogue;
  std::byte* scratch = nullptr;
  std::byte* packed = nullptr;

  template <typename T = float>
  const T* in(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  T* out(size_t index) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
  // An input that the op writes.
  float* variable(size_t index) const { return reinterpret_cast<float*>(inputs[index]); }

  template <typename T = float>
  T* scratch_as() const {
    return reinterpret_cast<T*>(scratch);
  }
  float* packed_floats() const { return reinterpret_cast<float*>(packed); }
};

}  // namespace cnnbench
