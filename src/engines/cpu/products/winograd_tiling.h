#pragma once

#include <algorithm>
#include <cstdint>

#include "base/thread_pool.h"
#include "engines/cpu/products/winograd_grid.h"
#include "engines/cpu/simd/gemm.h"
#include "engines/cpu/simd/winograd.h"
#include "engines/cpu/tasks.h"
#include "graph/ops/convolution.h"

namespace cnnbench::cpu {

simd::CellOffsets evenly_spaced(int64_t step);

// The layout of 36 matrices of one size.
struct Planes {
  Planes(int64_t rows, int64_t columns);

  int64_t floats() const { return simd::kWinogradPlanes * plane_step; }

  int64_t row_step;
  int64_t plane_step;
  simd::CellOffsets cells;
};

// A stride-1 3x3 convolution cut into 4x4 tiles of its output, and those into chunks that fit the cache. A
// chunk is transformed into 36 planes, each plane is one matrix product, and the results are transformed
// back.
//
// With tiles enough, each thread takes whole chunks, which never leave its core. Otherwise all threads share
// each stage of one chunk, so that even one image is work for many.
class WinogradTiling {
 public:
  struct Chunk {
    Range tiles;
    float* inputs;   // laid out as input_planes()
    float* outputs;  // and as output_planes()
    int64_t part;    // the chunks of one part run in order
    bool opens_part;
  };

  struct NextOutputs {
    Rows images;
    int64_t chunks_ahead;
  };

  struct Limits {
    int64_t fewest_tiles;  // in a chunk that a thread has to itself
    int64_t parts;         // if threads work alone; 0 forbids that
  };

  WinogradTiling(const ConvGeometry& geometry, Limits limits, ThreadPool& pool);

  ThreadPool& pool() const { return pool_; }
  int64_t in_channels() const { return in_channels_; }
  int64_t out_channels() const { return out_channels_; }
  int64_t parts() const { return cut_.parts; }
  const Planes& input_planes() const { return input_planes_; }
  const Planes& output_planes() const { return output_planes_; }
  int64_t scratch_floats() const { return (cut_.alone ? pool_.threads() : 1) * chunk_floats(); }

  // The functions below this one are for its `body`.
  template <typename Body>
  void for_each_chunk(float* scratch, const Body& body) const {
    const auto run_part = [&](int64_t part, int thread) {
      float* inputs = scratch + thread * chunk_floats();
      const Range chunks = even_part(divide_up(tiles_, cut_.chunk_tiles), cut_.parts, part);
      for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
        body(Chunk{.tiles = {chunk * cut_.chunk_tiles, std::min((chunk + 1) * cut_.chunk_tiles, tiles_)},
                   .inputs = inputs,
                   .outputs = inputs + input_planes_.floats(),
                   .part = part,
                   .opens_part = chunk == chunks.begin});
      }
    };
    if (cut_.alone) {
      pool_.run(cut_.parts, run_part);
    } else {
      run_part(0, 0);
    }
  }

  void transform_inputs(const Chunk& chunk, Rows x) const;
  void transform_output_gradients(const Chunk& chunk, Rows dy) const;
  void transform_outputs(const Chunk& chunk, const EpilogueData& epilogue, Rows y) const;

  // Calls body(plane, first column, columns) for each panel of output channels of each plane. Meanwhile it
  // draws into the cache what the next transforms will touch of `x` and `y`.
  template <typename Body>
  void for_each_panel(const Chunk& chunk, Rows x, NextOutputs y, const Body& body) const {
    const int64_t width = simd::panel_width();
    const int64_t panels = divide_up(out_channels_, width);
    run_stage(simd::kWinogradPlanes * panels, [&](int64_t item) {
      if (cut_.alone) {
        prefetch(chunk,
                 even_part(chunk.tiles.size() * simd::kWinogradOutputs, simd::kWinogradPlanes * panels, item),
                 x, y);
      }
      const int64_t column = item % panels * width;
      body(item / panels, column, std::min(width, out_channels_ - column));
    });
  }

 private:
  struct Cut {
    bool alone;
    int64_t chunk_tiles;
    int64_t parts;
  };

  Cut choose_cut(Limits limits) const;
  void prefetch(const Chunk& chunk, Range lines, Rows x, NextOutputs y) const;
  int64_t chunk_floats() const { return input_planes_.floats() + output_planes_.floats(); }

  template <typename Body>
  void run_stage(int64_t items, const Body& body) const {
    const auto run_items = [&](Range range) {
      for (int64_t item = range.begin; item < range.end; ++item) {
        body(item);
      }
    };
    if (cut_.alone) {
      run_items({0, items});
    } else {
      run_in_parts(pool_, items, run_items);
    }
  }

  ThreadPool& pool_;
  int64_t in_channels_;
  int64_t out_channels_;
  WinogradGrid grid_;
  int64_t tiles_;
  Cut cut_;
  Planes input_planes_;
  Planes output_planes_;
};

}  // namespace cnnbench::cpu
