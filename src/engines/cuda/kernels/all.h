#pragma once

#include "engines/cuda/kernels/batch_norm.h"
#include "engines/cuda/kernels/elementwise.h"
#include "engines/cuda/kernels/generic.h"
#include "engines/cuda/kernels/layouts.h"
#include "engines/cuda/kernels/loss.h"
#include "engines/cuda/kernels/noise.h"
#include "engines/cuda/kernels/tensor_lists.h"
#include "engines/cuda/kernels/windows.h"

namespace cnnbench::engines::cuda {

template <template <typename...> typename List>
using AllKernels =
    List<AddGradients, Affine, ContractElements, CorrectAdamRate, CropImages, CrossEntropy, Drop, FillNoise,
         FillRows, Fingerprint, FinishSums, GatherRows, JoinTensors, MapElements, MaskByRelu, MoveStatistics,
         NormInputGradient, PadImages, PixelCrossEntropy, RecoverVariance, ResampleAxis, ResponseNorm,
         ScatterRows, SlideWindow<Blend::kMaximum>, SlideWindow<Blend::kMean>, SlideWindow<Blend::kWeighted>,
         SlideWindowBack<Blend::kMaximum>, SlideWindowBack<Blend::kMean>, SlideWindowBack<Blend::kWeighted>,
         SumMoments, SumNormGradients, SumSquares, SumTapProducts, TransposeTiles, UpdateWeights>;

enum class Packing : uint8_t { kSingle, kWideFp32, kWideBf16, kWideFp16 };

// Returns use(Pack{}).
template <typename Kernel, typename Use>
auto with_pack(Packing packing, const Use& use) {
  if constexpr (Kernel::kHasWideForms) {
    switch (packing) {
      case Packing::kWideFp32:
        return use(Wide<Precision::kFp32>{});
      case Packing::kWideBf16:
        return use(Wide<Precision::kBf16>{});
      case Packing::kWideFp16:
        return use(Wide<Precision::kFp16>{});
      case Packing::kSingle:
        break;
    }
  }
  return use(Single{});
}

}  // namespace cnnbench::engines::cuda
