#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <vector>

#include "formats/damage.h"
#include "input/image.h"
#include "input/image_ops.h"
#include "input/jpeg/jpeg.h"
#include "input/preprocess.h"
#include "input/sample_data.h"
#include "input/sample_png.h"

namespace cnnbench::input {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

Image decode_corner(std::string_view jpeg) {
  return decode_image(jpeg, [](ImageSize) { return Region{.size = {1, 1}}; });
}

std::vector<float> values_in(const Image& image, const Region& region) {
  std::vector<float> values;
  for (int64_t y = region.top; y < region.bottom(); ++y) {
    values.insert(values.end(), image.row(y) + 3 * region.left, image.row(y) + 3 * region.right());
  }
  return values;
}

std::vector<float> values_in(const Image& image) { return values_in(image, {.size = image.size}); }

Region random_region(ImageSize image, Random& random) {
  const int64_t left = random.below(image.width);
  const int64_t top = random.below(image.height);
  return {left, top, {1 + random.below(image.width - left), 1 + random.below(image.height - top)}};
}

std::vector<std::string> noisy_jpegs_of_every_kind(ImageSize size) {
  std::vector<std::string> jpegs;
  for (JpegOptions options : std::vector<JpegOptions>{
           {},
           {.chroma_step_across = 1, .chroma_step_down = 1},
           {.chroma_step_down = 1},
           {.chroma_step_across = 1},
           {.chroma_step_across = 4, .chroma_step_down = 1},
           {.progressive = true},
           {.scans = {{1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}}},
           {.restart_interval = 2},
           {.colour = {0}},
           {.colour = {0, 0, 0, 0}},
           {.colour = {0, 0, 0, 0}, .ycck = true},
       }) {
    options.size = size;
    options.noise = 256;
    jpegs.push_back(make_jpeg(options));
  }
  return jpegs;
}

TEST(Jpeg, EveryColourSpaceBecomesRgb) {
  const std::vector<std::pair<JpegOptions, std::vector<float>>> cases = {
      {{.colour = {200, 100, 50}}, {200, 100, 50}},
      {{.colour = {200, 100, 50}, .progressive = true}, {200, 100, 50}},
      {{.colour = {77}}, {77, 77, 77}},
      {{.colour = {250, 150, 50, 204}}, {200, 120, 40}},
      {{.colour = {250, 150, 50, 204}, .ycck = true}, {200, 120, 40}},
      {{.colour = {5, 105, 205, 51}, .adobe_marker = false}, {200, 120, 40}},
  };
  for (const auto& [options, rgb] : cases) {
    EXPECT_THAT(values_in(decode_image(make_jpeg(options)), {30, 20, {1, 1}}), Pointwise(FloatNear(2), rgb));
  }
}

TEST(Jpeg, ARegionHasExactlyThePixelsOfTheWholeImage) {
  Random random(1);
  for (const ImageSize size : {ImageSize{67, 53}, {64, 64}, {1, 1}, {3, 70}, {70, 2}}) {
    for (const std::string& jpeg : noisy_jpegs_of_every_kind(size)) {
      const Image whole = decode_image(jpeg);
      ASSERT_EQ(whole.size, size);
      for (int trial = 0; trial < 60; ++trial) {
        const Region region = random_region(size, random);
        ASSERT_EQ(values_in(decode_image(jpeg, [&](ImageSize) { return region; })), values_in(whole, region));
      }
    }
  }
}

// A file that does not end in its marker is left to libjpeg's own entropy decoder.
TEST(Jpeg, OurScanDecoderGivesExactlyLibjpegsPixels) {
  Random random(7);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
  for (int trial = 0; trial < 400; ++trial) {
    const JpegOptions options = {
        .size = {up_to(70), up_to(70)},
        .colour = std::vector<uint8_t>(std::array{1, 3, 3, 4}[trial % 4], up_to(255)),
        .noise = 1 << random.below(9),
        .chroma_step_across = up_to(3),
        .chroma_step_down = up_to(2),
        .restart_interval = trial % 3 == 0 ? up_to(5) : 0,
        .quality = trial % 5 == 0 ? 100 : up_to(100),
        .own_tables = up_to(2) == 1};
    const std::string jpeg = make_jpeg(options);
    const Region region = random_region(options.size, random);
    ASSERT_EQ(values_in(decode_image(jpeg, [&](ImageSize) { return region; })),
              values_in(decode_image(jpeg + "trailer"), region))
        << "trial " << trial;
  }
}

// Damaged tables and scans hold what no encoder writes: long runs, wide values, and codes that are missing.
TEST(Jpeg, OurScanDecoderAgreesWithLibjpegOnDamage) {
  const auto pixels_of = [](const std::string& jpeg) {
    std::vector<float> pixels;  // none if it is refused
    formats::is_refused([&] { pixels = values_in(decode_image(jpeg)); });
    return pixels;
  };
  Random random(8);
  int decoded = 0;
  for (const JpegOptions& options : {JpegOptions{.noise = 256, .quality = 100, .own_tables = true},
                                     JpegOptions{.noise = 64, .restart_interval = 2},
                                     JpegOptions{.colour = {0}, .noise = 16, .own_tables = true}}) {
    const std::string sound = make_jpeg(options);
    const size_t tables = sound.find("\xFF\xC4");
    for (int trial = 0; trial < 500; ++trial) {
      const std::string jpeg = sound.substr(0, tables) +
                               formats::mutate(sound.substr(tables, sound.size() - tables - 2), random) +
                               "\xFF\xD9";
      const std::vector<float> pixels = pixels_of(jpeg);
      ASSERT_EQ(pixels, pixels_of(jpeg + "trailer")) << "trial " << trial;
      decoded += pixels.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(decoded, 500);
}

TEST(Jpeg, EveryCutIsDamageEvenBelowTheRegion) {
  for (const std::string& jpeg : noisy_jpegs_of_every_kind({17, 34})) {
    // The last two bytes are the end marker, and a stuffed zero may come before them.
    for (size_t length = 0; length < jpeg.size() - 3; ++length) {
      ASSERT_TRUE(formats::is_refused([&] { decode_corner(jpeg.substr(0, length)); }))
          << length << " of " << jpeg.size();
    }
    EXPECT_THAT([&] { decode_corner(jpeg.substr(0, jpeg.size() - 9)); }, formats::fails_saying("ends early"));
  }
}

TEST(Jpeg, IsSoundIfAllItsPixelsAreThere) {
  for (const std::string& jpeg : noisy_jpegs_of_every_kind({20, 40})) {
    const std::string unended = jpeg.substr(0, jpeg.size() - 2);
    for (const std::string& odd : {unended, jpeg + "trailer", unended + "padding padding\xFF\xD9"}) {
      EXPECT_EQ(values_in(decode_image(odd)), values_in(decode_image(jpeg)));
      EXPECT_EQ(values_in(decode_corner(odd)), values_in(decode_corner(jpeg)));
    }
  }
}

TEST(Jpeg, MissingPixelsAreDamageDespiteAnEndMarker) {
  const std::string jpeg = make_jpeg({.noise = 256});
  EXPECT_THAT([&] { decode_image(jpeg.substr(0, jpeg.size() - 200) + "\xFF\xD9"); },
              formats::fails_saying("premature end"));
}

TEST(Decode, NamesOtherFormats) {
  EXPECT_THAT([] { decode_image("RIFF....WEBP"); }, formats::fails_saying("is a WebP"));
  EXPECT_THAT([] { decode_image(""); }, formats::fails_saying("0 bytes are neither a JPEG"));
}

TEST(Jpeg, RefusesTooManyPixels) {
  std::string jpeg = make_jpeg();
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_THAT([&] { decode_corner(jpeg); }, formats::fails_saying("60000x60000", "limit of 100 million"));
}

TEST(Jpeg, RefusesTooManyScans) {
  JpegOptions options = {.scans = {{3, {0, 1, 2}, 0, 0}}};
  for (int scan = 0; scan < kMaxJpegScans; ++scan) {
    options.scans.push_back({1, {scan % 3}, 1 + scan / 3, 1 + scan / 3});
  }
  EXPECT_THAT([&] { decode_corner(make_jpeg(options)); }, formats::fails_saying("limit of 100 scans"));
  options.scans.pop_back();
  EXPECT_NO_THROW(decode_corner(make_jpeg(options)));
}

TEST(Jpeg, RandomDamageIsRefusedOrDecodedAndPrintsNothing) {
  Random random(2);
  int refusals = 0;
  testing::internal::CaptureStderr();
  for (const std::string& jpeg : noisy_jpegs_of_every_kind({20, 35})) {
    for (int trial = 0; trial < 300; ++trial) {
      Region region;
      refusals += static_cast<int>(formats::is_refused([&] {
        const Image image = decode_image(formats::mutate(jpeg, random), [&](ImageSize size) {
          return region = random_region(size, random);
        });
        EXPECT_EQ(image.size, region.size);
      }));
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(refusals, 300);
}

TEST(Png, EveryKindBecomesRgbAsStored) {
  const std::vector<std::pair<PngOptions, std::vector<float>>> cases = {
      {{.pixel = {1, 2, 3}}, {1, 2, 3}},
      {{.pixel = {1, 2, 3}, .interlaced = true}, {1, 2, 3}},
      {{.pixel = {1, 2, 3, 0}, .colour_type = PNG_COLOR_TYPE_RGBA}, {1, 2, 3}},
      {{.pixel = {1, 255, 2, 255, 3, 255}, .bits = 16}, {1, 2, 3}},
      {{.pixel = {77}, .colour_type = PNG_COLOR_TYPE_GRAY}, {77, 77, 77}},
      {{.pixel = {0xFF}, .colour_type = PNG_COLOR_TYPE_GRAY, .bits = 1}, {255, 255, 255}},
      {{.pixel = {77, 9}, .colour_type = PNG_COLOR_TYPE_GRAY_ALPHA}, {77, 77, 77}},
      {{.pixel = {0}, .colour_type = PNG_COLOR_TYPE_PALETTE}, {10, 20, 30}},
  };
  for (const auto& [options, rgb] : cases) {
    EXPECT_EQ(values_in(decode_image(make_png(options)), {8, 5, {1, 1}}), rgb);
  }
}

TEST(Png, ARegionHasThePixelsOfTheWholeImage) {
  const std::string png = make_png({.pixel = {0, 30, 60, 90, 120, 150, 180}, .interlaced = true});
  const Region region = {3, 2, {4, 3}};
  EXPECT_EQ(values_in(decode_image(png, [&](ImageSize) { return region; })),
            values_in(decode_image(png), region));
}

TEST(Png, EveryCutBeforeItsEndChunkIsDamage) {
  constexpr size_t kEndChunkBytes = 12;
  const std::string png = make_png({});
  for (size_t length = 0; length <= png.size(); ++length) {
    ASSERT_EQ(formats::is_refused([&] { decode_corner(png.substr(0, length)); }),
              length < png.size() - kEndChunkBytes);
  }
}

TEST(Png, RandomDamageIsRefusedOrHarmless) {
  const std::string png = make_png({.pixel = {0, 30, 60, 90, 120, 150, 180}});
  const std::vector<float> pixels = values_in(decode_image(png));
  Random random(6);
  for (int trial = 0; trial < 500; ++trial) {
    formats::is_refused([&] { EXPECT_EQ(values_in(decode_image(formats::mutate(png, random))), pixels); });
  }
}

TEST(Crop, AlwaysLiesInsideTheImage) {
  Random random(3);
  for (int trial = 0; trial < 5000; ++trial) {
    const ImageSize image = {1 + random.below(2 << random.below(13)),
                             1 + random.below(2 << random.below(13))};
    const Region crop = sample_crop(image, {}, random);
    ASSERT_TRUE(crop.left >= 0 && crop.top >= 0 && crop.right() <= image.width &&
                crop.bottom() <= image.height);
    ASSERT_GE(crop.size.area(), 0.0999 * image.area());
  }
}

// The expected means are those of 200,000 draws from tf.image.sample_distorted_bounding_box.
TEST(Crop, IsDistributedLikeTensorFlows) {
  constexpr int kDraws = 50'000;
  const auto means = [](const std::vector<Box>& boxes) {
    Random random(4);
    std::vector<double> sums(4);
    for (int draw = 0; draw < kDraws; ++draw) {
      const Region crop = sample_crop({500, 375}, boxes, random);
      const std::vector<int64_t> traits = {crop.left, crop.top, crop.size.width, crop.size.height};
      std::ranges::transform(sums, traits, sums.begin(),
                             [](double sum, double trait) { return sum + trait / kDraws; });
    }
    return sums;
  };
  EXPECT_THAT(means({}), Pointwise(testing::DoubleNear(1.5), {116.8, 59.2, 265.3, 255.3}));
  EXPECT_THAT(means({{0.1F, 0.6F, 0.3F, 0.9F}, {0.8F, 0.0F, 0.9F, 0.1F}}),
              Pointwise(testing::DoubleNear(1.5), {80.6, 53.4, 287.7, 274.1}));
}

TEST(Crop, IsTheWholeImageWhenNoAttemptSucceeds) {
  Random random(5);
  const std::vector<Box> inverted = {{0.8F, 0.8F, 0.2F, 0.2F}};
  EXPECT_EQ(sample_crop({50, 40}, inverted, random), (Region{.size = {50, 40}}));
  EXPECT_EQ(sample_crop({4000, 3}, {}, random), (Region{.size = {4000, 3}}));
}

std::string box_features(const std::vector<float>& lefts) {
  return formats::floats_feature("image/object/bbox/xmin", lefts) +
         formats::floats_feature("image/object/bbox/ymin", {0.25F}) +
         formats::floats_feature("image/object/bbox/xmax", {0.5F}) +
         formats::floats_feature("image/object/bbox/ymax", {1.5F});
}

TEST(LabelledImage, HasItsBoxesClipped) {
  const std::string record = imagenet_example("pixels", 1000) + box_features({-0.5F});
  const LabelledImage image = parse_labelled_image(record, 1001);
  EXPECT_EQ(image.encoded, "pixels");
  EXPECT_EQ(image.label, 1000);
  EXPECT_THAT(image.boxes, ElementsAre(testing::FieldsAre(0, 0.25F, 0.5F, 1)));
}

TEST(LabelledImage, SaysWhatIsWrong) {
  const std::string sound = imagenet_example("pixels", 0);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {formats::integers_feature("image/class/label", {1}), "'image/encoded' is missing"},
      {formats::strings_feature("image/encoded", {"pixels"}), "'image/class/label' is missing"},
      {sound + formats::integers_feature("image/class/label", {1, 2}), "2 values"},
      {imagenet_example("pixels", 1001), "label is 1001, but the classes are 0 to 1000"},
      {imagenet_example("pixels", -1), "label is -1"},
      {imagenet_example("pixels", int64_t{1} << 32), "label is 4294967296"},
      {sound + box_features({0, 0}), "2 xmin, 1 ymin"},
      {sound + box_features({std::numeric_limits<float>::quiet_NaN()}), "NaN"},
  };
  for (const auto& [record, cause] : cases) {
    EXPECT_THAT([&] { parse_labelled_image(record, 1001); }, formats::fails_saying(cause));
  }
}

}  // namespace
}  // namespace cnnbench::input
