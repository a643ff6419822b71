#pragma once

#include "engines/cuda/kernels/threads.h"

// Pooling and depthwise convolutions. Each thread gathers what its own pixel needs, so nothing is added
// atomically.

namespace cnnbench::engines::cuda {

// A WindowAxis in 32 bits, in which a GPU divides several times faster.
struct Axis {
  int input = 1;
  int output = 1;
  int size = 1;
  int stride = 1;
  int pad = 0;
  int dilation = 1;  // more than 1 only for cuDNN; the functions below ignore it

  CNNBENCH_DEVICE int start(int position) const { return position * stride - pad; }
  // The real cells under a window.
  CNNBENCH_DEVICE int first_cell(int position) const { return start(position) > 0 ? start(position) : 0; }
  CNNBENCH_DEVICE int end_cell(int position) const {
    return start(position) + size < input ? start(position) + size : input;
  }
  CNNBENCH_DEVICE int cells(int position) const { return end_cell(position) - first_cell(position); }
  // The windows over a cell.
  CNNBENCH_DEVICE int first_window(int cell) const {
    return cell + pad < size ? 0 : (cell + pad - size) / stride + 1;
  }
  CNNBENCH_DEVICE int end_window(int cell) const {
    const int end = cell + pad < 0 ? 0 : (cell + pad) / stride + 1;
    return end < output ? end : output;
  }
};

struct Pixel {
  int64_t image;
  int row;
  int column;
};

// The lowering keeps a batch's pixels below 2^32.
CNNBENCH_DEVICE Pixel locate(int64_t number, int height, int width) {
  const uint32_t line = static_cast<uint32_t>(number) / static_cast<uint32_t>(width);
  const uint32_t image = line / static_cast<uint32_t>(height);
  return {image, static_cast<int>(line - image * height),
          static_cast<int>(static_cast<uint32_t>(number) - line * width)};
}

enum class Blend : uint8_t { kMaximum, kMean, kWeighted };

struct WindowKernel : SweepKernel {
  Axis down;
  Axis across;
  Rows from;
  Rows addend;
  Rows to;
  const float* weights = nullptr;  // [taps, channels], for kWeighted
  uint8_t* winners = nullptr;      // dense, for kMaximum

  CNNBENCH_DEVICE int tap(int row, int column, int window_row, int window_column) const {
    return (row - down.start(window_row)) * across.size + column - across.start(window_column);
  }
};

template <Blend kBlend>
struct SlideWindow : WindowKernel {
  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    sweep.for_rows(thread, [&](int64_t number) {
      const Pixel at = locate(number, down.output, across.output);
      typename Pack::Floats result = {};
      Lanes<uint8_t, Pack::kLanes> best = {};
      int cells = 0;
      for (int row = down.first_cell(at.row); row < down.end_cell(at.row); ++row) {
        for (int column = across.first_cell(at.column); column < across.end_cell(at.column); ++column) {
          const auto in = Pack::load(from, (at.image * down.input + row) * across.input + column, channel);
          const int this_tap = tap(row, column, at.row, at.column);
          if constexpr (kBlend == Blend::kMaximum) {
            for_lanes<Pack>([&](int i) {
              if (const float x = Pack::lane(in, i); cells == 0 || x > result.lane[i] || std::isnan(x)) {
                result.lane[i] = x;
                best.lane[i] = static_cast<uint8_t>(this_tap);
              }
            });
          } else if constexpr (kBlend == Blend::kWeighted) {
            const auto weight = load_channels<Pack>(weights, this_tap * sweep.channels + channel);
            for_lanes<Pack>([&](int i) { result.lane[i] += Pack::lane(in, i) * weight.lane[i]; });
          } else {
            for_lanes<Pack>([&](int i) { result.lane[i] += Pack::lane(in, i); });
          }
          ++cells;
        }
      }
      if constexpr (kBlend == Blend::kMaximum) {
        store_aligned(winners + number * sweep.channels + channel, best);
      } else if constexpr (kBlend == Blend::kMean) {
        const float share = cells == 0 ? 0 : 1 / static_cast<float>(cells);
        for_lanes<Pack>([&](int i) { result.lane[i] *= share; });
      }
      Pack::store(to, number, channel, result);
    });
  }
};

// The gradient of SlideWindow by its input, plus the addend.
template <Blend kBlend>
struct SlideWindowBack : WindowKernel {
  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    sweep.for_rows(thread, [&](int64_t number) {
      const Pixel at = locate(number, down.input, across.input);
      const auto start = load_if_present<Pack>(addend, number, channel);
      auto sum = each_lane<Pack>([&](int i) { return Pack::lane(start, i); });
      const int first_column = across.first_window(at.column);
      const int end_column = across.end_window(at.column);
      for (int row = down.first_window(at.row), end = down.end_window(at.row); row < end; ++row) {
        for (int column = first_column; column < end_column; ++column) {
          const int64_t window = (at.image * down.output + row) * across.output + column;
          const auto dy = Pack::load(from, window, channel);
          const int this_tap = tap(at.row, at.column, row, column);
          if constexpr (kBlend == Blend::kMaximum) {
            const auto best =
                load_aligned<Lanes<uint8_t, Pack::kLanes>>(winners + window * sweep.channels + channel);
            for_lanes<Pack>([&](int i) { sum.lane[i] += best.lane[i] == this_tap ? Pack::lane(dy, i) : 0; });
          } else if constexpr (kBlend == Blend::kWeighted) {
            const auto weight = load_channels<Pack>(weights, this_tap * sweep.channels + channel);
            for_lanes<Pack>([&](int i) { sum.lane[i] += Pack::lane(dy, i) * weight.lane[i]; });
          } else {
            const float share = 1 / static_cast<float>(down.cells(row) * across.cells(column));
            for_lanes<Pack>([&](int i) { sum.lane[i] += Pack::lane(dy, i) * share; });
          }
        }
      }
      Pack::store(to, number, channel, sum);
    });
  }
};

// The gradient of a depthwise kernel. The sweep, over dy, is launched once over for each tap.
struct SumTapProducts : SummingKernel {
  static constexpr int kBlocksPerProcessor = 4;
  Axis down;
  Axis across;
  Rows x;
  Rows dy;

  template <typename Pack>
  CNNBENCH_DEVICE void run(const Thread& thread) const {
    const int tap = thread.block / (sweep.tiles * sweep.parts);
    if (thread.phase == 1) {
      add_shared<Pack>(thread, tap, 1, down.size * across.size);
      return;
    }
    const int channel = sweep.channel<Pack>(thread);
    if (channel < 0) {
      return;
    }
    const int tap_row = tap / across.size;
    const int tap_column = tap % across.size;
    typename Pack::Floats sums = {};
    sweep.for_rows(thread, [&](int64_t number) {
      const Pixel at = locate(number, down.output, across.output);
      const int row = down.start(at.row) + tap_row;
      const int column = across.start(at.column) + tap_column;
      if (row >= 0 && row < down.input && column >= 0 && column < across.input) {
        const auto input = Pack::load(x, (at.image * down.input + row) * across.input + column, channel);
        const auto gradient = Pack::load(dy, number, channel);
        for_lanes<Pack>([&](int i) { sums.lane[i] += Pack::lane(input, i) * Pack::lane(gradient, i); });
      }
    });
    share<Pack>(thread, 0, sums);
  }
};

}  // namespace cnnbench::engines::cuda
