#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engines/cpu/simd/winograd.h"
#include "engines/precision.h"
#include "graph/ops/convolution.h"

namespace cnnbench::cpu {

// A convolution or its input gradient, as the product that Winograd's scheme computes.
struct WinogradProblem {
  // With the largest tiles that the window has a scheme for, or with `small_tiles`, the second largest.
  static std::optional<WinogradProblem> of(const ConvGeometry& geometry, bool small_tiles,
                                           Precision precision);
  // The one that takes dy back to dx.
  WinogradProblem reversed() const;

  simd::WinogradScheme scheme;
  ConvGeometry geometry;  // kStridedBack has the window of the convolution itself, whose output it reads
  Precision precision;
};

// Which pixels each Winograd tile of a batch reads and writes.
//
// A side of 14 takes four tiles, which could cover 16. So where it saves tiles, the images are laid out as a
// mosaic in which neighbours share their padding, and tiles run on from one image into the next.
class WinogradGrid {
 public:
  // Along one axis. The pixel of a cell is the sum of its row's number and its column's.
  using Line = std::array<int64_t, simd::kMostWinogradPoints>;

  struct Square {
    const Line& rows;
    const Line& columns;
    int64_t side;

    // For images whose pixels lie `pitch` elements apart.
    simd::CellOffsets offsets(int64_t pitch) const;
  };

  explicit WinogradGrid(const WinogradProblem& problem);

  static int64_t count_tiles(const WinogradProblem& problem);
  int64_t tiles() const { return std::ssize(down_) * std::ssize(across_); }

  Square inputs_of(int64_t tile) const {
    return {down_[tile / across_.size()].inputs, across_[tile % across_.size()].inputs, sizes_.points};
  }
  Square outputs_of(int64_t tile) const {
    return {down_[tile / across_.size()].outputs, across_[tile % across_.size()].outputs, sizes_.outputs};
  }

 private:
  struct Span {
    Line inputs;
    Line outputs;
  };

  simd::WinogradSizes sizes_;
  std::vector<Span> down_;
  std::vector<Span> across_;
};

}  // namespace cnnbench::cpu
