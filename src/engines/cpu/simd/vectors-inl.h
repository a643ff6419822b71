// What the SIMD kernels share. Highway compiles this once for each instruction set, hence the odd guard.
#if defined(CNNBENCH_SIMD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNBENCH_SIMD_VECTORS_INL_H
#undef CNNBENCH_SIMD_VECTORS_INL_H
#else
#define CNNBENCH_SIMD_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "engines/host/operands.h"

HWY_BEFORE_NAMESPACE();
namespace cnnbench::engines::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
using Bf16 = hwy::bfloat16_t;
constexpr hn::Rebind<Bf16, Floats> kBf16s;
// A constant only because the build leaves out the targets whose vectors have no fixed size.
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr bool kMultipliesPairs = HWY_TARGET == HWY_AVX3_ZEN4 && HWY_NATIVE_DOT_BF16;

// The two ways to reach memory: a whole vector, or its first `count` lanes with zeros in the others. Both
// turn bf16 into floats and back.
struct AllLanes {
  template <typename T>
  HWY_INLINE static auto load(const T* from) {
    return hn::LoadU(hn::Rebind<T, Floats>(), from);
  }
  template <typename V, typename T>
  HWY_INLINE static void store(V vector, T* to) {
    hn::StoreU(vector, hn::Rebind<T, Floats>(), to);
  }
  HWY_INLINE static Vector load(const Bf16* from) { return hn::PromoteTo(kFloats, hn::LoadU(kBf16s, from)); }
  HWY_INLINE static void store(Vector vector, Bf16* to) {
    hn::StoreU(hn::DemoteTo(kBf16s, vector), kBf16s, to);
  }
};

struct FirstLanes {
  size_t count;

  template <typename T>
  HWY_INLINE auto load(const T* from) const {
    return hn::LoadN(hn::Rebind<T, Floats>(), from, count);
  }
  template <typename V, typename T>
  HWY_INLINE void store(V vector, T* to) const {
    hn::StoreN(vector, hn::Rebind<T, Floats>(), to, count);
  }
  HWY_INLINE Vector load(const Bf16* from) const {
    return hn::PromoteTo(kFloats, hn::LoadN(kBf16s, from, count));
  }
  HWY_INLINE void store(Vector vector, Bf16* to) const {
    hn::StoreN(hn::DemoteTo(kBf16s, vector), kBf16s, to, count);
  }
};

// Calls body(index, lanes) so as to cover [0, count), where `lanes` is one of the two above.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    body(index, AllLanes{});
  }
  if (index < count) {
    body(index, FirstLanes{static_cast<size_t>(count - index)});
  }
}

// Calls body(index) for 0 to Count - 1, unrolled so that arrays of vectors stay in registers.
template <int Count, typename Body>
HWY_INLINE void unrolled(const Body& body) {
  HWY_UNROLL(20)
  for (int index = 0; index < Count; ++index) {
    body(index);
  }
}

// Rows whose element type is known.
template <typename T>
struct RowsOf {
  T* data;
  int64_t pitch;

  HWY_INLINE T* to(int64_t row, int64_t channel) const { return data + row * pitch + channel; }
  HWY_INLINE const T* at(int64_t row, int64_t channel) const { return to(row, channel); }
};

template <typename T>
struct Stored {
  HWY_INLINE RowsOf<T> operator()(Rows rows) const { return {rows.as<T>(), rows.pitch}; }
};

// Calls body(typed), where typed(rows) gives rows that are stored like `example` their element type.
template <typename Body>
HWY_INLINE void with_type_of(Rows example, const Body& body) {
  if (example.bf16) {
    body(Stored<Bf16>());
  } else {
    body(Stored<float>());
  }
}

HWY_INLINE Vector rounded_to_bf16(Vector x) { return hn::PromoteTo(kFloats, hn::DemoteTo(kBf16s, x)); }

// A NaN must stay one. On x86, Max() and Min() give their second operand for it; elsewhere they may lose it.
HWY_INLINE Vector clamp_of(Vector x, float lowest, float highest) {
  const Vector low = hn::Set(kFloats, lowest);
  const Vector high = hn::Set(kFloats, highest);
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2) {
    return hn::Min(high, hn::Max(low, x));
  }
  return hn::IfThenElse(hn::Lt(x, low), low, hn::IfThenElse(hn::Gt(x, high), high, x));
}

HWY_INLINE Vector activate(Vector x, Relu relu) { return clamp_of(x, 0, relu.cap); }

// For loops with much arithmetic, in which a test of the element type costs nothing.
template <typename Lanes>
HWY_INLINE Vector load_any(Rows x, int64_t offset, Lanes lanes) {
  return x.bf16 ? lanes.load(x.as<const Bf16>() + offset) : lanes.load(x.as<const float>() + offset);
}

template <typename Lanes>
HWY_INLINE void store_any(Vector value, Rows y, int64_t offset, Lanes lanes) {
  if (y.bf16) {
    lanes.store(value, y.as<Bf16>() + offset);
  } else {
    lanes.store(value, y.as<float>() + offset);
  }
}

// `y` is the output in `channel`. Its addend, of type T, lies `element` into the epilogue's.
template <typename T = float, typename Lanes>
HWY_INLINE Vector with_epilogue(Vector y, const EpilogueData& epilogue, int64_t element, int64_t channel,
                                Lanes lanes) {
  if (epilogue.scale != nullptr) {
    y = hn::MulAdd(y, lanes.load(epilogue.scale + channel), lanes.load(epilogue.shift + channel));
  } else if (epilogue.shift != nullptr) {
    y = hn::Add(y, lanes.load(epilogue.shift + channel));
  }
  if (epilogue.addend) {
    y = hn::Add(y, lanes.load(epilogue.addend.as<const T>() + element));
  }
  return epilogue.relu ? activate(y, *epilogue.relu) : y;
}

}  // namespace cnnbench::engines::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
