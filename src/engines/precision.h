#pragma once

#include <cstdint>

namespace cnnbench::engines {

// Of activations, their gradients and the operands of GEMMs and convolutions. Accumulators and variables are
// always fp32.
enum class Precision : uint8_t { kFp32, kBf16, kFp16 };

constexpr const char* name_of(Precision precision) {
  return precision == Precision::kFp32 ? "fp32" : precision == Precision::kBf16 ? "bf16" : "fp16";
}

}  // namespace cnnbench::engines
