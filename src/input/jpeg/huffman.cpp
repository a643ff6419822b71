#include "input/jpeg/huffman.h"

#include <algorithm>

namespace cnnbench::input {
namespace {

constexpr int kLongestCode = 16;

Symbols single_symbol(int code_length, uint8_t symbol, bool is_ac) {
  constexpr int kLongestRun = 15;  // with a size of 0, it stands for 16 zeros
  const int size = symbol & 0xF;
  const int run = symbol >> 4;
  const auto bits = static_cast<uint8_t>(code_length + size);
  const auto step =
      static_cast<uint8_t>(is_ac && size == 0 && run != kLongestRun ? Symbols::kEndOfBlock : run + 1);
  const auto mask = static_cast<uint16_t>((1 << size) - 1);
  return {.bits = bits,
          .step = step,
          .first_bits = bits,
          .first_step = step,
          .first_mask = mask,
          .second_mask = mask};
}

}  // namespace

HuffmanTable::HuffmanTable(std::span<const uint8_t> counts, std::span<const uint8_t> symbols, bool is_ac) {
  codes_.reserve(symbols.size() + 1);
  uint32_t start = 0;
  for (int length = 1; length <= kLongestCode; ++length) {
    for (int i = 0; i < counts[length - 1]; ++i, start += 1 << (kLongestCode - length)) {
      codes_.push_back(
          {.start = start, .length = length, .symbol = single_symbol(length, symbols[codes_.size()], is_ac)});
    }
  }
  codes_.push_back({.start = start, .length = kLongestCode});
  for (const Code& code : codes_) {
    if (code.length > kLookupBits) {
      break;
    }
    fill(code.start, code.length, code.symbol);
    if (is_ac && code.symbol.step != Symbols::kEndOfBlock) {
      add_pairs(code);
    }
  }
}

const Symbols& HuffmanTable::search(uint64_t window) const {
  return std::prev(std::ranges::upper_bound(codes_, window >> (64 - kLongestCode), {}, &Code::start))->symbol;
}

void HuffmanTable::fill(uint32_t start, int length, const Symbols& symbols) {
  std::fill_n(&lookup_[start >> (kLongestCode - kLookupBits)], 1 << (kLookupBits - length), symbols);
}

// The second symbol's code must lie within the lookup's bits, but its value need not.
void HuffmanTable::add_pairs(const Code& first) {
  const int bits = first.symbol.bits;
  for (const Code& second : codes_) {
    if (bits + second.length > kLookupBits) {
      break;
    }
    Symbols pair = first.symbol;
    pair.bits += second.symbol.bits;
    pair.step += second.symbol.step;
    pair.second_mask = second.symbol.first_mask;
    for (uint32_t value = 0; value <= pair.first_mask; ++value) {
      fill(first.start + (value << (kLongestCode - bits)) + (second.start >> bits), bits + second.length,
           pair);
    }
  }
}

}  // namespace cnnbench::input
