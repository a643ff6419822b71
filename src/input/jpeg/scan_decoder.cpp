#include "input/jpeg/scan_decoder.h"

#include <algorithm>

namespace cnnbench::input {
namespace {

constexpr unsigned kLastCoefficient = DCTSIZE2 - 1;
// More than an MCU can take, at 31 bits a coefficient, so that the end of the data is tested only once for
// each.
constexpr int64_t kPaddingBytes = D_MAX_BLOCKS_IN_MCU * DCTSIZE2 * 4 + 64;

// Where in a block each coefficient of the zigzag lies. The end of the block leads to a spare place after it.
// A run that is too long leads to the last coefficient, as it does in libjpeg.
constexpr auto kPlaces = [] {
  std::array<uint8_t, 256> places{};
  places.fill(DCTSIZE2);
  std::fill_n(places.begin(), Symbols::kEndOfBlock, kLastCoefficient);
  int next = 0;
  for (int diagonal = 0; diagonal < 2 * DCTSIZE - 1; ++diagonal) {
    for (int i = std::max(0, diagonal - DCTSIZE + 1); i <= std::min(diagonal, DCTSIZE - 1); ++i) {
      const int row = diagonal % 2 == 1 ? i : diagonal - i;
      places[next++] = row * DCTSIZE + diagonal - row;
    }
  }
  return places;
}();

const HuffmanTable* table_for(const JHUFF_TBL& source, bool is_ac, std::unique_ptr<HuffmanTable>& table) {
  if (!table) {
    table = std::make_unique<HuffmanTable>(std::span(source.bits).subspan(1), source.huffval, is_ac);
  }
  return table.get();
}

// Refills the reader, but drops nothing. Null if the bits are no code.
inline const Symbols* peek(BitReader& reader, const HuffmanTable& table) {
  // No symbols take over 31 bits, so enough are left for the lookup, which then need not wait for the refill.
  const Symbols* symbols = &table.look_up(reader.window());
  reader.refill();
  if (symbols->bits == 0) [[unlikely]] {
    symbols = &table.search(reader.window());
    return symbols->bits == 0 ? nullptr : symbols;
  }
  return symbols;
}

// `block` has a spare place at its end.
template <bool kKeep>
inline bool decode_ac(BitReader& reader, const HuffmanTable& table, JCOEF* block) {
  for (unsigned last = 0;;) {
    const Symbols* symbols = peek(reader, table);
    if (symbols == nullptr) {
      return false;
    }
    const unsigned first = last + symbols->first_step;
    last += symbols->step;
    if constexpr (kKeep) {
      const int first_value = symbols->first_value(reader.window());
      const int second_value = symbols->second_value(reader.window());
      // In this order, a first symbol that fills the block undoes the second.
      block[kPlaces[last]] = static_cast<JCOEF>(second_value);
      block[kPlaces[first]] = static_cast<JCOEF>(first_value);
    }
    if (last >= kLastCoefficient) {
      // If the first symbol has filled the block, the bits after it belong to the next.
      reader.drop(first >= kLastCoefficient ? symbols->first_bits : symbols->bits);
      return true;
    }
    reader.drop(symbols->bits);
  }
}

}  // namespace

ScanDecoder::ScanDecoder(const jpeg_decompress_struct& jpeg, int64_t restart_interval, std::string_view data)
    : mcus_per_row_(jpeg.MCUs_per_row),
      restart_interval_(restart_interval),
      bytes_(data.size() + kPaddingBytes),
      reader_(bytes_.data()) {
  for (const jpeg_component_info* info : std::span(jpeg.cur_comp_info).first(jpeg.comps_in_scan)) {
    components_.push_back(
        {.dc = table_for(*jpeg.dc_huff_tbl_ptrs[info->dc_tbl_no], false, dc_tables_[info->dc_tbl_no]),
         .ac = table_for(*jpeg.ac_huff_tbl_ptrs[info->ac_tbl_no], true, ac_tables_[info->ac_tbl_no]),
         .width = info->MCU_width,
         .height = info->MCU_height});
  }
  unstuff(data);
  reader_ = BitReader(bytes_.data());
}

// A byte of 0xFF is followed by a zero if it is data, and starts a marker otherwise.
void ScanDecoder::unstuff(std::string_view data) {
  int64_t size = 0;
  while (true) {
    const size_t plain = data.copy(reinterpret_cast<char*>(&bytes_[size]), data.find('\xFF'));
    size += static_cast<int64_t>(plain);
    const int code = plain + 1 < data.size() ? static_cast<uint8_t>(data[plain + 1]) : JPEG_EOI;
    if (code == 0) {
      bytes_[size++] = 0xFF;
    } else {
      const bool next_restart = code == JPEG_RST0 + std::ssize(segment_ends_) % 8;
      segment_ends_.push_back(size);
      if (!next_restart) {
        return;
      }
    }
    data.remove_prefix(plain + 2);
  }
}

bool ScanDecoder::restart() {
  if (segment_ + 1 == segment_ends_.size()) {
    return false;
  }
  reader_ = BitReader(&bytes_[segment_ends_[segment_++]]);
  mcus_in_segment_ = 0;
  for (Component& component : components_) {
    component.last_dc = 0;
  }
  return true;
}

bool ScanDecoder::decode_row(Range kept, std::span<const JBLOCKARRAY> blocks) {
  for (int64_t column = 0; column < mcus_per_row_; ++column, ++mcus_in_segment_) {
    if (restart_interval_ > 0 && mcus_in_segment_ == restart_interval_ && !restart()) {
      return false;
    }
    const bool keep = column >= kept.begin && column < kept.end;
    if (!(keep ? decode_mcu<true>(column, blocks) : decode_mcu<false>(column, blocks)) ||
        reader_.position() > &bytes_[segment_ends_[segment_]]) {
      return false;
    }
  }
  return true;
}

template <bool kKeep>
bool ScanDecoder::decode_mcu(int64_t column, std::span<const JBLOCKARRAY> blocks) {
  BitReader reader = reader_;  // a copy can live in registers
  for (size_t c = 0; c < components_.size(); ++c) {
    Component& component = components_[c];
    for (int y = 0; y < component.height; ++y) {
      for (int x = 0; x < component.width; ++x) {
        const Symbols* difference = peek(reader, *component.dc);
        if (difference == nullptr) {
          return false;
        }
        component.last_dc += difference->first_value(reader.window());
        reader.drop(difference->bits);
        std::array<JCOEF, DCTSIZE2 + 1> block = {static_cast<JCOEF>(component.last_dc)};
        if (!decode_ac<kKeep>(reader, *component.ac, block.data())) {
          return false;
        }
        if constexpr (kKeep) {
          std::copy_n(block.begin(), DCTSIZE2, blocks[c][y][column * component.width + x]);
        }
      }
    }
  }
  reader_ = reader;
  return true;
}

}  // namespace cnnbench::input
