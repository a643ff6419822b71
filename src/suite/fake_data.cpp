#include "suite/fake_data.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/format.h"
#include "base/random.h"
#include "input/jpeg/libjpeg.h"
#include "input/tools/convert.h"
#include "suite/scratch_folder.h"

namespace cnnbench {
namespace {

std::string black_jpeg(JDIMENSION width, JDIMENSION height) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&encoder);
  std::vector<unsigned char> row(3 * width);
  std::string bytes(16384, '\0');  // several times what the largest takes
  auto* buffer = reinterpret_cast<unsigned char*>(bytes.data());
  unsigned long size = bytes.size();
  jpeg_mem_dest(&encoder, &buffer, &size);
  encoder.in_color_space = JCS_RGB;
  encoder.input_components = 3;
  encoder.image_width = width;
  encoder.image_height = height;
  jpeg_set_defaults(&encoder);
  jpeg_start_compress(&encoder, /*write_all_tables=*/TRUE);
  for (unsigned char* pixels = row.data(); encoder.next_scanline < height;) {
    jpeg_write_scanlines(&encoder, &pixels, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  return bytes.substr(0, size);
}

}  // namespace

void provide_fake_data(const std::filesystem::path& folder) {
  if (std::error_code ignored; std::filesystem::exists(folder, ignored)) {
    return;
  }
  const ScratchFolder scratch(folder.parent_path());
  Random random(0);
  for (int index = 0; index < 512; ++index) {
    const std::filesystem::path images = scratch.path() / "images" / formatted("class{}", index % 10);
    create_folder(images, "output_dir");
    const auto width = static_cast<JDIMENSION>(30 + random.below(270));
    write_file(images / formatted("{}.jpg", index),
               black_jpeg(width, static_cast<JDIMENSION>(30 + random.below(270))));
  }
  ThreadPool pool(1);
  convert_images({.source = scratch.path() / "images", .target = scratch.path() / "shards", .shards = 8},
                 pool);
  move_path(scratch.path() / "shards", folder);
}

}  // namespace cnnbench
