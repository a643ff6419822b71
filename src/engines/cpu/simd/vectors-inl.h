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
namespace cnnbench::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
// A constant only because the build leaves out the targets whose vectors have no fixed size.
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

// The two ways to reach memory: a whole vector, or its first `count` lanes with zeros in the others.
struct AllLanes {
  template <typename T>
  HWY_INLINE static auto load(const T* from) {
    return hn::LoadU(hn::Rebind<T, Floats>(), from);
  }
  template <typename V, typename T>
  HWY_INLINE static void store(V vector, T* to) {
    hn::StoreU(vector, hn::Rebind<T, Floats>(), to);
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

// Not Max(), which may turn a NaN into 0.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kFloats)), x); }

// `y` is the output from `element` on, which lies in `channel`.
template <typename Lanes>
HWY_INLINE Vector with_epilogue(Vector y, const EpilogueData& epilogue, int64_t element, int64_t channel,
                                Lanes lanes) {
  if (epilogue.scale != nullptr) {
    y = hn::MulAdd(y, lanes.load(epilogue.scale + channel), lanes.load(epilogue.shift + channel));
  } else if (epilogue.shift != nullptr) {
    y = hn::Add(y, lanes.load(epilogue.shift + channel));
  }
  if (epilogue.addend != nullptr) {
    y = hn::Add(y, lanes.load(epilogue.addend + element));
  }
  return epilogue.relu ? relu(y) : y;
}

}  // namespace cnnbench::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
