#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "base/random.h"
#include "formats/record_bytes.h"
#include "input/image.h"

// Makes JPEGs and ImageNet records. A test that includes this uses cnnbench_input and JPEG::JPEG.

namespace cnnbench::input {

struct JpegOptions {
  ImageSize size = {.width = 48, .height = 40};
  std::vector<uint8_t> colour = {200, 100, 50};  // grey, RGB or CMYK, by its length
  int noise = 0;                                 // each sample is moved up by less than this, modulo 256
  int chroma_step_across = 2;
  int chroma_step_down = 2;
  bool progressive = false;
  std::vector<jpeg_scan_info> scans;  // empty: libjpeg's choice
  bool ycck = false;                  // how CMYK is stored
  bool adobe_marker = true;           // written with CMYK only
  int restart_interval = 0;
  int quality = 75;
  bool own_tables = false;  // Huffman tables made for this image
};

inline std::string make_jpeg(const JpegOptions& options = {}) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* output = nullptr;
  unsigned long output_bytes = 0;
  jpeg_mem_dest(&jpeg, &output, &output_bytes);

  const int channels = static_cast<int>(options.colour.size());
  jpeg.image_width = options.size.width;
  jpeg.image_height = options.size.height;
  jpeg.input_components = channels;
  jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : (channels == 3 ? JCS_RGB : JCS_CMYK);
  jpeg_set_defaults(&jpeg);
  if (options.ycck) {
    jpeg_set_colorspace(&jpeg, JCS_YCCK);
  }
  jpeg.write_Adobe_marker = static_cast<boolean>(channels == 4 && options.adobe_marker);
  jpeg.comp_info[0].h_samp_factor = options.chroma_step_across;
  jpeg.comp_info[0].v_samp_factor = options.chroma_step_down;
  jpeg_set_quality(&jpeg, options.quality, /*force_baseline=*/TRUE);
  jpeg.optimize_coding = static_cast<boolean>(options.own_tables);
  jpeg.restart_interval = options.restart_interval;
  if (options.progressive) {
    jpeg_simple_progression(&jpeg);
  } else if (!options.scans.empty()) {
    jpeg.scan_info = options.scans.data();
    jpeg.num_scans = static_cast<int>(options.scans.size());
  }

  jpeg_start_compress(&jpeg, /*write_all_tables=*/TRUE);
  Random random(1);
  std::vector<uint8_t> row(options.size.width * channels);
  while (jpeg.next_scanline < jpeg.image_height) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = options.colour[i % channels] + (options.noise > 0 ? random.below(options.noise) : 0);
    }
    uint8_t* rows = row.data();
    jpeg_write_scanlines(&jpeg, &rows, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(reinterpret_cast<const char*>(output), output_bytes);
  std::free(output);
  return bytes;
}

inline std::string imagenet_example(const std::string& jpeg, int64_t label) {
  return formats::strings_feature("image/encoded", {jpeg}) +
         formats::integers_feature("image/class/label", {label});
}

// The contents of a shard of small noisy pictures, labelled from `first_label` upwards.
inline std::string imagenet_shard(int64_t examples, int64_t first_label = 1) {
  const std::string jpeg = make_jpeg({.colour = {0, 0, 0}, .noise = 256});
  std::string shard;
  for (int64_t label = first_label; label < first_label + examples; ++label) {
    shard += formats::tfrecord(imagenet_example(jpeg, label));
  }
  return shard;
}

}  // namespace cnnbench::input
