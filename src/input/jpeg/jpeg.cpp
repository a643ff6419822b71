#include "input/jpeg/jpeg.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/input_file.h"
#include "input/jpeg/libjpeg.h"
#include "input/jpeg/scan_decoder.h"

namespace cnnbench::input {
namespace {

constexpr std::string_view kEndOfImage = "\xFF\xD9";

// libjpeg smooths chroma as if the decoded columns were the whole image, and not at all if they are very
// few. This many more on each side keep both effects out of the region.
constexpr int64_t kMarginPixels = 4;
// Our scan decoder needs the coefficients of the whole image in memory, at up to 8 bytes a pixel.
constexpr int64_t kMostPixelsForOwnScan = int64_t{2} << 20;
// Earlier releases cannot crop or skip in the mode that lets us supply the coefficients.
constexpr bool kCanSupplyCoefficients = LIBJPEG_TURBO_VERSION_NUMBER >= 2'001'004;

// The MCUs, of `unit` pixels, that hold the pixels from `begin` to `end` of an axis and their margins.
Range mcus_around(int64_t begin, int64_t end, int64_t unit, int64_t count) {
  return {.begin = std::max<int64_t>(begin - kMarginPixels, 0) / unit,
          .end = std::min(divide_up(end + kMarginPixels, unit), count)};
}

// In place, from the left, so that the shorter pixels overwrite only what has been read. Adobe's programs
// store the light that each ink lets through; others store the ink.
void convert_cmyk_to_rgb(uint8_t* row, int64_t pixels, bool adobe) {
  const int inversion = adobe ? 0 : 255;
  for (int64_t x = 0; x < pixels; ++x) {
    const int light = row[4 * x + 3] ^ inversion;
    for (int channel = 0; channel < 3; ++channel) {
      row[3 * x + channel] = static_cast<uint8_t>((row[4 * x + channel] ^ inversion) * light / 255);
    }
  }
}

// Serves one image only: libjpeg would lend an image's tables to a later one that lacks its own, and the
// pixels would then depend on which thread got which image.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : bytes_(bytes) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = jump_out;
    errors_.emit_message = judge_message;
    progress_.progress_monitor = limit_scans;
  }
  ~Decoder() { jpeg_destroy_decompress(&jpeg_); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  ImageSize read_header(Dct dct) {
    call_libjpeg([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
      jpeg_read_header(&jpeg_, /*require_image=*/TRUE);
    });
    jpeg_.out_color_space = jpeg_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_.dct_method = dct == Dct::kFast ? JDCT_IFAST : JDCT_ISLOW;
    jpeg_.do_fancy_upsampling = TRUE;
    return {.width = jpeg_.image_width, .height = jpeg_.image_height};
  }

  Image decode(const Region& region) {
    call_libjpeg([&] { jpeg_start_decompress(&jpeg_); });
    Image image = read_region(region);
    // Compressed data never holds the end marker's two bytes, so a file that was cut does not end in them.
    if (!bytes_.ends_with(kEndOfImage)) {
      require_all_pixels(image.row_bytes);
    }
    return image;
  }

  bool suits_own_scan() const {
    const bool sequential = jpeg_.progressive_mode == 0 && jpeg_.arith_code == 0 && jpeg_.Se == DCTSIZE2 - 1;
    return kCanSupplyCoefficients && sequential && jpeg_.comps_in_scan == jpeg_.num_components &&
           jpeg_.data_precision == 8 && bytes_.ends_with(kEndOfImage) &&
           int64_t{jpeg_.image_width} * jpeg_.image_height <= kMostPixelsForOwnScan;
  }

  // libjpeg is shown an empty scan, and makes the pixels from the coefficients that we then put in its
  // buffers. Nothing if the scan is odd in any way; this decoder is spent all the same.
  std::optional<Image> decode_with_own_scan(const Region& region) {
    const std::string_view data = bytes_.substr(bytes_.size() - jpeg_.src->bytes_in_buffer);
    const int64_t restart_interval = std::exchange(jpeg_.restart_interval, 0);
    jvirt_barray_ptr* coefficients = start_on_empty_scan();
    ScanDecoder scan(jpeg_, restart_interval, data);
    if (!supply_coefficients(scan, region, coefficients)) {
      return std::nullopt;
    }
    call_libjpeg([&] { jpeg_start_output(&jpeg_, 1); });
    return read_region(region);
  }

 private:
  jvirt_barray_ptr* start_on_empty_scan() {
    jpeg_.src->next_input_byte = reinterpret_cast<const JOCTET*>(kEndOfImage.data());
    jpeg_.src->bytes_in_buffer = kEndOfImage.size();
    jpeg_.buffered_image = TRUE;
    errors_.emit_message = [](j_common_ptr /*jpeg*/, int /*level*/) {};
    jvirt_barray_ptr* coefficients = nullptr;
    call_libjpeg([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_consume_input(&jpeg_) != JPEG_REACHED_EOI) {
      }
      coefficients = jpeg_read_coefficients(&jpeg_);
    });
    return coefficients;
  }

  bool supply_coefficients(ScanDecoder& scan, const Region& region, jvirt_barray_ptr* coefficients) {
    const bool interleaved = jpeg_.comps_in_scan > 1;
    const Range rows =
        mcus_around(region.top, region.bottom(), DCTSIZE * (interleaved ? jpeg_.max_v_samp_factor : 1),
                    jpeg_.MCU_rows_in_scan);
    const Range columns =
        mcus_around(region.left, region.right(), DCTSIZE * (interleaved ? jpeg_.max_h_samp_factor : 1),
                    jpeg_.MCUs_per_row);
    std::array<JBLOCKARRAY, MAX_COMPS_IN_SCAN> blocks{};
    for (int64_t row = 0; row < rows.end; ++row) {
      call_libjpeg([&] {
        for (int c = 0; c < jpeg_.comps_in_scan; ++c) {
          const jpeg_component_info& component = *jpeg_.cur_comp_info[c];
          blocks[c] = jpeg_.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&jpeg_),
                                                    coefficients[component.component_index],
                                                    row * component.MCU_height, component.MCU_height, TRUE);
        }
      });
      if (!scan.decode_row(row < rows.begin ? Range() : columns, blocks)) {
        return false;
      }
    }
    return true;
  }

  Image read_region(const Region& region) {
    JDIMENSION left = std::max<int64_t>(region.left - kMarginPixels, 0);
    JDIMENSION width = std::min<int64_t>(region.right() + kMarginPixels, jpeg_.image_width) - left;
    call_libjpeg([&] {
      jpeg_crop_scanline(&jpeg_, &left, &width);  // widens to the left, as far as a block's edge
      jpeg_skip_scanlines(&jpeg_, region.top);
    });

    Image image{.size = region.size,
                .row_bytes = int64_t{width} * jpeg_.output_components,
                .margin_bytes = (region.left - left) * 3};
    // Left untouched, so that a header that promises more than the data holds costs no memory.
    image.storage = std::make_unique_for_overwrite<uint8_t[]>(image.row_bytes * region.size.height);
    for (int64_t y = 0; y < region.size.height; ++y) {
      uint8_t* row = image.storage.get() + y * image.row_bytes;
      read_row(row);
      if (jpeg_.out_color_space == JCS_CMYK) {
        convert_cmyk_to_rgb(row, width, jpeg_.saw_Adobe_marker != 0);
      }
    }
    return image;
  }

  static Decoder& owner(j_common_ptr jpeg) { return *static_cast<Decoder*>(jpeg->client_data); }

  [[noreturn]] static void jump_out(j_common_ptr jpeg) { std::longjmp(owner(jpeg).escape_, 1); }

  // Where data is missing or unreadable, libjpeg only warns, and makes up grey pixels. Its other warnings
  // are about oddities that cost no pixel.
  static void judge_message(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF) {
      owner(jpeg).ran_out_of_bytes_ = true;
    } else if (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE) {
      jump_out(jpeg);
    }
  }

  static void limit_scans(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number > kMaxJpegScans) {
      jump_out(jpeg);
    }
  }

  // An exception must not cross libjpeg's C frames, so its faults come back by a jump. That skips
  // destructors: `calls` must hold no object that has one.
  template <typename Calls>
  void call_libjpeg(const Calls& calls) {
    if (setjmp(escape_) != 0) {
      throw_fault();
    }
    calls();
  }

  [[noreturn]] void throw_fault() {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) {
      throw std::bad_alloc();
    }
    if (jpeg_.input_scan_number > kMaxJpegScans) {
      throw formats::FormatError(formatted("the JPEG has more than the limit of {} scans", kMaxJpegScans));
    }
    if (ran_out_of_bytes_) {
      throw_ends_early();
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    throw formats::FormatError(formatted("the JPEG cannot be decoded ({})", message.data()));
  }

  [[noreturn]] void throw_ends_early() const {
    throw formats::FormatError(formatted("the JPEG ends early, after {} bytes", bytes_.size()));
  }

  void read_row(uint8_t* row) {
    call_libjpeg([&] { jpeg_read_scanlines(&jpeg_, &row, 1); });
  }

  // Tells a file that was cut from one that only lacks its end marker, or has bytes after it.
  void require_all_pixels(int64_t row_bytes) {
    std::vector<uint8_t> discarded(row_bytes);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      read_row(discarded.data());
    }
    // A cut between two scans leaves each of them whole, and arithmetic coding decodes across any cut.
    if (ran_out_of_bytes_ && (!has_all_scans() || jpeg_.arith_code != 0)) {
      throw_ends_early();
    }
  }

  bool has_all_scans() const {
    const auto lacks_bits = [](int lowest_known_bit) { return lowest_known_bit != 0; };
    for (int component = 0; component < jpeg_.num_components; ++component) {
      // A component gets its table when its first scan starts.
      if (jpeg_.comp_info[component].quant_table == nullptr ||
          (jpeg_.progressive_mode != 0 && std::ranges::any_of(jpeg_.coef_bits[component], lacks_bits))) {
        return false;
      }
    }
    return true;
  }

  std::string_view bytes_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  bool ran_out_of_bytes_ = false;
};

}  // namespace

Image decode_jpeg(std::string_view bytes, const ChooseRegion& choose_region, Dct dct) {
  Decoder decoder(bytes);
  const Region region = choose_region(decoder.read_header(dct));
  if (!decoder.suits_own_scan()) {
    return decoder.decode(region);
  }
  if (std::optional<Image> image = decoder.decode_with_own_scan(region)) {
    return std::move(*image);
  }
  Decoder judge(bytes);  // libjpeg decides whether what we gave up on is damage
  judge.read_header(dct);
  return judge.decode(region);
}

}  // namespace cnnbench::input
