#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engines/cpu/simd/winograd.h"
#include "graph/ops/convolution.h"

namespace cnnbench::cpu {

// Which pixels each Winograd tile of a batch reads and writes.
//
// A side of 14 takes four tiles, which could cover 16. So where it saves tiles, the images are laid out as a
// mosaic in which neighbours share their padding, and tiles run on from one image into the next.
class WinogradGrid {
 public:
  explicit WinogradGrid(const ConvGeometry& geometry);

  static int64_t count_tiles(const ConvGeometry& geometry);
  int64_t tiles() const { return std::ssize(down_) * std::ssize(across_); }

  // For images whose pixels lie `pitch` floats apart.
  simd::CellOffsets inputs_of(int64_t tile, int64_t pitch) const;
  simd::CellOffsets outputs_of(int64_t tile, int64_t pitch) const;

 private:
  // A tile along one axis. The pixel of a cell is the sum of its row's number and its column's.
  struct Span {
    std::array<int64_t, simd::kWinogradInputs> inputs;
    std::array<int64_t, simd::kWinogradOutputs> outputs;
  };
  struct Steps {
    int64_t pixel;
    int64_t image;
  };

  static std::vector<Span> cut(const WindowAxis& axis, int64_t images, Steps input, Steps output);

  std::vector<Span> down_;
  std::vector<Span> across_;
};

}  // namespace cnnbench::cpu
