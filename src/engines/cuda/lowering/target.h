#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "engines/cuda/device.h"

namespace cnnbench::engines::cuda {

// What a graph is lowered for.
struct Target {
  DeviceFacts device;
  Precision precision = Precision::kFp32;
  bool tf32 = false;
  std::set<std::string> disabled_passes;
  std::function<std::vector<Algorithm>(const Problem&)> algorithms;
  std::map<std::string, std::string> kernels;  // the fastest, by layer, where that has been measured

  bool runs(const char* pass) const { return !disabled_passes.contains(pass); }
};

inline ElementType element_of(Precision precision) {
  return precision == Precision::kBf16   ? ElementType::kBfloat16
         : precision == Precision::kFp16 ? ElementType::kFloat16
                                         : ElementType::kFloat32;
}

// Integer tensors count as fp32. Kernels use only their address.
inline Precision precision_of(ElementType element) {
  return element == ElementType::kBfloat16  ? Precision::kBf16
         : element == ElementType::kFloat16 ? Precision::kFp16
                                            : Precision::kFp32;
}

}  // namespace cnnbench::engines::cuda
