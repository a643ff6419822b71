#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// The Huffman codes of sequential JPEG (ITU T.81, F.2.2). A symbol is a code, which gives a run of zero
// coefficients and a size, followed by that many bits of the next coefficient's value.

namespace cnnbench::input {

// Reads from the highest bit down. It loads up to 16 bytes past the bits that have been taken.
class BitReader {
 public:
  explicit BitReader(const uint8_t* bytes) : next_(bytes) { refill(); }

  // The next bits, at the top: at least 56 of them after refill().
  uint64_t window() const { return window_; }

  void refill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof(word));
    window_ |= __builtin_bswap64(word) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
  }

  void drop(unsigned bits) {
    window_ <<= bits;
    count_ -= bits;
  }

  // Just past the last byte of which a bit has been dropped.
  const uint8_t* position() const { return next_ - count_ / 8; }

 private:
  const uint8_t* next_;
  uint64_t window_ = 0;
  unsigned count_ = 0;  // of the window's bits that come from before next_
};

// One symbol or two. A single one stands in both places, so that no branch needs to tell them apart.
struct Symbols {
  static constexpr uint8_t kEndOfBlock = 128;  // as a step; no runs add up to it

  uint8_t bits = 0;  // that both take; 0: there is no such code
  uint8_t step = 0;  // through the coefficients, of both
  uint8_t first_bits = 0;
  uint8_t first_step = 0;
  uint16_t first_mask = 0;  // as many ones as the value has bits
  uint16_t second_mask = 0;

  int first_value(uint64_t window) const { return value(window, first_bits, first_mask); }
  int second_value(uint64_t window) const { return value(window, bits, second_mask); }

 private:
  // The lower half of the bit patterns stands for the negative values.
  static int value(uint64_t window, int end, int mask) {
    const int pattern = static_cast<int>(std::rotl(window, end) & mask);
    return pattern - (mask & ((2 * pattern - mask) >> 31));
  }
};

class HuffmanTable {
 public:
  static constexpr int kLookupBits = 11;  // 16 KiB, so that two tables stay in the first-level cache

  // `counts` has the number of codes of each length from 1 to 16, and must describe a prefix code. Only a
  // table of AC coefficients pairs its symbols.
  HuffmanTable(std::span<const uint8_t> counts, std::span<const uint8_t> symbols, bool is_ac);

  // What the window starts with. Has no bits if the first code is longer than kLookupBits, or is none.
  const Symbols& look_up(uint64_t window) const { return lookup_[window >> (64 - kLookupBits)]; }
  // The first symbol alone, whatever its length.
  const Symbols& search(uint64_t window) const;

 private:
  struct Code {
    uint32_t start = 0;  // the code, followed by zeros up to 16 bits
    int length = 0;
    Symbols symbol;
  };

  void fill(uint32_t start, int length, const Symbols& symbols);
  void add_pairs(const Code& first);

  std::vector<Code> codes_;  // in ascending order, and then one without bits for the patterns that are left
  std::array<Symbols, 1 << kLookupBits> lookup_{};
};

}  // namespace cnnbench::input
