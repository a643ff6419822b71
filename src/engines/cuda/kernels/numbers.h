#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "engines/precision.h"

// The headers of this folder are compiled twice: by nvcc for the GPU, and by the host's compiler for the
// lowering, which fills in the kernels' arguments, and for the tests, which run their bodies.
#ifdef __CUDACC__
#define CNNBENCH_DEVICE __device__ __forceinline__
#define CNNBENCH_UNROLL _Pragma("unroll")
#else
#define CNNBENCH_DEVICE inline
#define CNNBENCH_UNROLL
#endif

namespace cnnbench::engines::cuda {

template <typename To, typename From>
CNNBENCH_DEVICE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Of the two 16-bit types. The bits lie in the lower half of the word.
CNNBENCH_DEVICE float widen(Precision type, uint32_t bits) {
  if (type == Precision::kBf16) {
    return same_bits<float>(bits << 16);
  }
#ifdef __CUDACC__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
  return value;
#else
  return same_bits<_Float16>(static_cast<uint16_t>(bits));
#endif
}

CNNBENCH_DEVICE uint32_t narrow(Precision type, float value) {
  if (type == Precision::kBf16) {
    const auto bits = same_bits<uint32_t>(value);
    return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  }
#ifdef __CUDACC__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return same_bits<uint16_t>(static_cast<_Float16>(value));
#endif
}

// A GPU faults on an address that is not a multiple of the size that it moves, so the host does too.
template <typename Value>
CNNBENCH_DEVICE Value load_aligned(const void* address) {
#ifdef __CUDACC__
  return *static_cast<const Value*>(address);
#else
  if (reinterpret_cast<uintptr_t>(address) % alignof(Value) != 0) {
    __builtin_trap();
  }
  Value value;
  memcpy(&value, address, sizeof value);
  return value;
#endif
}

template <typename Value>
CNNBENCH_DEVICE void store_aligned(void* address, Value value) {
#ifdef __CUDACC__
  *static_cast<Value*>(address) = value;
#else
  if (reinterpret_cast<uintptr_t>(address) % alignof(Value) != 0) {
    __builtin_trap();
  }
  memcpy(address, &value, sizeof value);
#endif
}

// A tensor on the device, seen as [rows, channels]. One that is absent has no data.
struct Rows {
  std::byte* data = nullptr;
  int64_t pitch = 0;  // elements from one row to the next
  Precision type = Precision::kFp32;

  CNNBENCH_DEVICE float get(int64_t row, int64_t channel) const {
    const int64_t index = row * pitch + channel;
    return type == Precision::kFp32 ? load_aligned<float>(data + 4 * index)
                                    : widen(type, load_aligned<uint16_t>(data + 2 * index));
  }
  CNNBENCH_DEVICE void set(int64_t row, int64_t channel, float value) const {
    const int64_t index = row * pitch + channel;
    if (type == Precision::kFp32) {
      store_aligned(data + 4 * index, value);
    } else {
      store_aligned(data + 2 * index, static_cast<uint16_t>(narrow(type, value)));
    }
  }
};

// One value for each of the neighbouring channels that a thread works on.
template <typename Value, int kLanes>
struct alignas(sizeof(Value) * kLanes < 16 ? sizeof(Value) * kLanes : 16) Lanes {
  Value lane[kLanes];
};

// Kernels are written for a packing: how many channels a thread moves at once. Loading and converting are
// apart, so that a thread can have several loads under way in few registers.

// One channel, of tensors of any types and sizes.
struct Single {
  static constexpr int kLanes = 1;
  using Raw = float;
  using Floats = Lanes<float, 1>;

  static CNNBENCH_DEVICE Raw load(const Rows& rows, int64_t row, int channel) {
    return rows.get(row, channel);
  }
  static CNNBENCH_DEVICE float lane(Raw raw, int /*index*/) { return raw; }
  static CNNBENCH_DEVICE void store(const Rows& rows, int64_t row, int channel, const Floats& values) {
    rows.set(row, channel, values.lane[0]);
  }
};

// 16 bytes, of tensors that all have this type and whose rows are aligned to that.
template <Precision kType>
struct Wide {
  static constexpr int kLanes = kType == Precision::kFp32 ? 4 : 8;
  using Raw = Lanes<uint32_t, 4>;
  using Floats = Lanes<float, kLanes>;

  static CNNBENCH_DEVICE Raw load(const Rows& rows, int64_t row, int channel) {
    return load_aligned<Raw>(rows.data + (row * rows.pitch + channel) * (16 / kLanes));
  }
  static CNNBENCH_DEVICE float lane(const Raw& raw, int index) {
    if constexpr (kType == Precision::kFp32) {
      return same_bits<float>(raw.lane[index]);
    } else {
      return widen(kType, raw.lane[index / 2] >> (index % 2 * 16));
    }
  }
  static CNNBENCH_DEVICE void store(const Rows& rows, int64_t row, int channel, const Floats& values) {
    Raw raw;
    CNNBENCH_UNROLL
    for (int word = 0; word < 4; ++word) {
      if constexpr (kType == Precision::kFp32) {
        raw.lane[word] = same_bits<uint32_t>(values.lane[word]);
      } else {
        raw.lane[word] = narrow(kType, values.lane[2 * word]) | narrow(kType, values.lane[2 * word + 1])
                                                                    << 16;
      }
    }
    store_aligned(rows.data + (row * rows.pitch + channel) * (16 / kLanes), raw);
  }
};

template <typename Pack, typename Body>
CNNBENCH_DEVICE void for_lanes(const Body& body) {
  CNNBENCH_UNROLL
  for (int lane = 0; lane < Pack::kLanes; ++lane) {
    body(lane);
  }
}

template <typename Pack, typename Formula>
CNNBENCH_DEVICE typename Pack::Floats each_lane(const Formula& formula) {
  typename Pack::Floats values;
  for_lanes<Pack>([&](int lane) { values.lane[lane] = formula(lane); });
  return values;
}

// Of a tensor in fp32 with one value for each channel.
template <typename Pack>
CNNBENCH_DEVICE typename Pack::Floats load_channels(const float* values, int channel) {
  return load_aligned<typename Pack::Floats>(values + channel);
}

}  // namespace cnnbench::engines::cuda
