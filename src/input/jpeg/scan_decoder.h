#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "input/jpeg/huffman.h"
#include "input/jpeg/libjpeg.h"

namespace cnnbench::input {

// Turns the one scan of a sequential JPEG into coefficients. That is most of the work of decoding a photo,
// and this does it faster than libjpeg: it takes two symbols at a time, branches only at the ends of blocks,
// and works out no values outside the crop. It judges no damage, but only gives up.
class ScanDecoder {
 public:
  // `jpeg` has started to decompress, and so has checked its tables. `data` starts after the scan's header.
  ScanDecoder(const jpeg_decompress_struct& jpeg, int64_t restart_interval, std::string_view data);

  // Takes the next row of MCUs, and writes those in `kept` to `blocks`, which has that row for each component
  // of the scan. Returns false, and must not be called again, if the data is not as it should be.
  bool decode_row(Range kept, std::span<const JBLOCKARRAY> blocks);

 private:
  struct Component {
    const HuffmanTable* dc = nullptr;
    const HuffmanTable* ac = nullptr;
    int width = 0;  // in blocks, of an MCU
    int height = 0;
    unsigned last_dc = 0;  // wraps around in damaged data
  };

  void unstuff(std::string_view data);
  bool restart();
  template <bool kKeep>
  bool decode_mcu(int64_t column, std::span<const JBLOCKARRAY> blocks);

  std::array<std::unique_ptr<HuffmanTable>, NUM_HUFF_TBLS> dc_tables_;
  std::array<std::unique_ptr<HuffmanTable>, NUM_HUFF_TBLS> ac_tables_;
  std::vector<Component> components_;
  int64_t mcus_per_row_;
  int64_t restart_interval_;  // in MCUs; 0: none

  std::vector<uint8_t> bytes_;         // without stuffing and markers, but with padding
  std::vector<int64_t> segment_ends_;  // in bytes_, one for each restart interval
  size_t segment_ = 0;
  int64_t mcus_in_segment_ = 0;
  BitReader reader_;
};

}  // namespace cnnbench::input
