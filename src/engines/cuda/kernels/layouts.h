#pragma once

#include "engines/cuda/kernels/windows.h"

// Between the graph's layouts and those that cuDNN wants.

namespace cnnbench::engines::cuda {

struct Extent {
  int height = 1;
  int width = 1;
  int channels = 1;
};

// How an image, or a kernel's taps, lies in a padded one: moved down and right, and then with each square of
// `fold` by `fold` pixels made the channels of one. All that is left over is zeros.
struct Embedding {
  Extent plain;
  Extent padded;
  int top = 0;
  int left = 0;
  int fold = 1;

  // Where a padded channel of the padded pixel (0, 0) comes from. It is spare if that is no plain channel.
  struct Origin {
    int row;
    int column;
    int channel;
    bool spare;
  };
  CNNBENCH_DEVICE Origin origin(int padded_channel) const {
    const int cell = padded_channel / plain.channels;
    return {cell / fold - top, cell % fold - left, padded_channel % plain.channels, cell >= fold * fold};
  }
  // The plain pixel, or -1 for a zero.
  CNNBENCH_DEVICE int source(const Origin& from, int padded_row, int padded_column) const {
    const int row = padded_row * fold + from.row;
    const int column = padded_column * fold + from.column;
    const bool inside = !from.spare && row >= 0 && row < plain.height && column >= 0 && column < plain.width;
    return inside ? row * plain.width + column : -1;
  }
};

// The sweep and the packing are those of `padded`.
struct PadImages : SweepKernel {
  Embedding embedding;
  Rows plain;
  Rows padded;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    Embedding::Origin origins[Pack::kLanes];
    for_lanes<Pack>([&](int i) { origins[i] = embedding.origin(channel + i); });
    sweep.for_rows(thread, [&](int64_t number) {
      const Pixel at = locate(number, embedding.padded.height, embedding.padded.width);
      const int64_t first = at.image * embedding.plain.height * embedding.plain.width;
      Pack::store(padded, number, channel, each_lane<Pack>([&](int i) {
                    const int pixel = embedding.source(origins[i], at.row, at.column);
                    return pixel < 0 ? 0 : plain.get(first + pixel, origins[i].channel);
                  }));
    });
  }
};

// The way back, plus the addend. A pixel that the padded image has no room for is in no window, and gets 0.
struct CropImages : SweepKernel {
  static constexpr bool kHasWideForms = false;
  Embedding embedding;
  Rows padded;
  Rows addend;
  Rows plain;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    const Extent& outer = embedding.padded;
    const int fold = embedding.fold;
    sweep.for_rows(thread, [&](int64_t number) {
      const Pixel at = locate(number, embedding.plain.height, embedding.plain.width);
      const int row = at.row + embedding.top;
      const int column = at.column + embedding.left;
      float value = load_if_present<Single>(addend, number, channel);
      if (row >= 0 && column >= 0 && row / fold < outer.height && column / fold < outer.width) {
        value += padded.get((at.image * outer.height + row / fold) * outer.width + column / fold,
                            (row % fold * fold + column % fold) * embedding.plain.channels + channel);
      }
      plain.set(number, channel, value);
    });
  }
};

// Between matrices [plain taps, columns] and [padded columns, padded taps], where a tap is a pixel's channel:
// HWIO and cuDNN's OHWI, or an image and its channels one after another. Goes through shared memory a tile at
// a time, so that both sides are read and written along their rows.
struct TransposeTiles : KernelDefaults {
  static constexpr int kTile = 32;
  static constexpr int kPhases = 2;
  static constexpr int kSharedFloats = kTile * (kTile + 1);  // the odd pitch avoids bank conflicts

  Embedding embedding;
  int columns = 0;
  int padded_columns = 0;
  Rows plain;
  Rows transposed;  // its pitch is the number of padded taps
  bool back = false;
  int tap_tiles = 0;
  int column_tiles = 0;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int first_tap = thread.block % tap_tiles * kTile;
    const int first_column = thread.block / tap_tiles % column_tiles * kTile;
    const int64_t matrix = thread.block / tap_tiles / column_tiles;
    const bool plain_side = (thread.phase == 1) == back;
    for (int cell = thread.index; cell < kTile * kTile; cell += kBlockThreads) {
      const int tile_tap = plain_side ? cell / kTile : cell % kTile;
      const int tile_column = plain_side ? cell % kTile : cell / kTile;
      const int tap = first_tap + tile_tap;
      const int column = first_column + tile_column;
      if (tap >= transposed.pitch || column >= padded_columns) {
        continue;
      }
      float& kept = thread.shared[tile_tap * (kTile + 1) + tile_column];
      const int64_t row = plain_side ? plain_row(matrix, tap) : matrix * padded_columns + column;
      const bool exists = !plain_side || (row >= 0 && column < columns);
      const Rows side = plain_side ? plain : transposed;
      if (thread.phase == 0) {
        kept = exists ? side.get(row, plain_side ? column : tap) : 0;
      } else if (exists) {
        side.set(row, plain_side ? column : tap, kept);
      }
    }
  }

  CNNBENCH_DEVICE int64_t plain_row(int64_t matrix, int tap) const {
    const Extent& inner = embedding.plain;
    const int place = tap / embedding.padded.channels;
    const Embedding::Origin origin = embedding.origin(tap % embedding.padded.channels);
    const int pixel =
        embedding.source(origin, place / embedding.padded.width, place % embedding.padded.width);
    return pixel < 0 ? -1 : (matrix * inner.height * inner.width + pixel) * inner.channels + origin.channel;
  }
};

}  // namespace cnnbench::engines::cuda
