#include <gmock/gmock.h>

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "formats/damage.h"
#include "input/crop.h"
#include "input/jpeg.h"
#include "input/labelled_image.h"
#include "input/resize.h"
#include "input/sample_data.h"

namespace cnnbench {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

Image decode_whole(std::string_view jpeg) {
  return decode_jpeg(jpeg, [](ImageSize size) { return Region{.size = size}; });
}

Image decode_corner(std::string_view jpeg) {
  return decode_jpeg(jpeg, [](ImageSize) { return Region{.size = {1, 1}}; });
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
    EXPECT_THAT(values_in(decode_whole(make_jpeg(options)), {30, 20, {1, 1}}), Pointwise(FloatNear(2), rgb));
  }
}

TEST(Jpeg, ARegionHasExactlyThePixelsOfTheWholeImage) {
  Random random(1);
  for (const ImageSize size : {ImageSize{67, 53}, {64, 64}, {1, 1}, {3, 70}, {70, 2}}) {
    for (const std::string& jpeg : noisy_jpegs_of_every_kind(size)) {
      const Image whole = decode_whole(jpeg);
      ASSERT_EQ(whole.size, size);
      for (int trial = 0; trial < 60; ++trial) {
        const Region region = random_region(size, random);
        ASSERT_EQ(values_in(decode_jpeg(jpeg, [&](ImageSize) { return region; })), values_in(whole, region));
      }
    }
  }
}

TEST(Jpeg, EveryCutIsDamageEvenBelowTheRegion) {
  for (const std::string& jpeg : noisy_jpegs_of_every_kind({17, 34})) {
    // The last two bytes are the end marker, and a stuffed zero may come before them.
    for (size_t length = 0; length < jpeg.size() - 3; ++length) {
      ASSERT_TRUE(is_refused([&] { decode_corner(jpeg.substr(0, length)); }))
          << length << " of " << jpeg.size();
    }
    EXPECT_THAT([&] { decode_corner(jpeg.substr(0, jpeg.size() - 9)); }, fails_saying("ends early"));
  }
}

TEST(Jpeg, IsSoundIfAllItsPixelsAreThere) {
  for (const std::string& jpeg : noisy_jpegs_of_every_kind({20, 40})) {
    const std::string unended = jpeg.substr(0, jpeg.size() - 2);
    for (const std::string& odd : {unended, jpeg + "trailer", unended + "padding padding\xFF\xD9"}) {
      EXPECT_EQ(values_in(decode_whole(odd)), values_in(decode_whole(jpeg)));
      EXPECT_EQ(values_in(decode_corner(odd)), values_in(decode_corner(jpeg)));
    }
  }
}

TEST(Jpeg, MissingPixelsAreDamageDespiteAnEndMarker) {
  const std::string jpeg = make_jpeg({.noise = 256});
  EXPECT_THAT([&] { decode_whole(jpeg.substr(0, jpeg.size() - 200) + "\xFF\xD9"); },
              fails_saying("premature end"));
}

TEST(Jpeg, NamesOtherFormats) {
  EXPECT_THAT([] { decode_whole("\x89PNG\r\n"); }, fails_saying("is a PNG"));
  EXPECT_THAT([] { decode_whole(""); }, fails_saying("0 bytes are not a JPEG"));
}

TEST(Jpeg, RefusesTooManyPixels) {
  std::string jpeg = make_jpeg();
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_THAT([&] { decode_corner(jpeg); }, fails_saying("60000x60000", "limit of 100 million"));
}

TEST(Jpeg, RefusesTooManyScans) {
  JpegOptions options = {.scans = {{3, {0, 1, 2}, 0, 0}}};
  for (int scan = 0; scan < kMaxJpegScans; ++scan) {
    options.scans.push_back({1, {scan % 3}, 1 + scan / 3, 1 + scan / 3});
  }
  EXPECT_THAT([&] { decode_corner(make_jpeg(options)); }, fails_saying("limit of 100 scans"));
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
      refusals += static_cast<int>(is_refused([&] {
        const Image image = decode_jpeg(mutate(jpeg, random),
                                        [&](ImageSize size) { return region = random_region(size, random); });
        EXPECT_EQ(image.size, region.size);
      }));
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(refusals, 300);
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

// Each pixel's green is its red plus 1, and its blue plus 2.
Image image_of_reds(ImageSize size, const std::vector<uint8_t>& reds) {
  Image image{
      .size = size, .row_bytes = size.width * 3, .storage = std::make_unique<uint8_t[]>(size.area() * 3)};
  for (int64_t i = 0; i < size.area() * 3; ++i) {
    image.storage[i] = reds[i / 3] + i % 3;
  }
  return image;
}

std::vector<float> resized_reds(const Image& image, const ResizeOptions& options) {
  std::vector<float> values(options.side * options.side * 3 + 1, -99);
  resize_bilinear(image, options, std::span(values).first(values.size() - 1));
  EXPECT_EQ(values.back(), -99) << "written past the end";
  std::vector<float> reds;
  for (size_t i = 0; i + 1 < values.size(); i += 3) {
    EXPECT_NEAR(values[i + 1], values[i] + options.scale, 1e-4);
    EXPECT_NEAR(values[i + 2], values[i] + 2 * options.scale, 1e-4);
    reds.push_back(values[i]);
  }
  return reds;
}

TEST(Resize, EnlargesFromTheTopLeftCornerAndClampsAtTheEdges) {
  EXPECT_THAT(resized_reds(image_of_reds({2, 2}, {0, 20, 100, 120}), {.side = 4}),
              ElementsAre(0, 10, 20, 20, 50, 60, 70, 70, 100, 110, 120, 120, 100, 110, 120, 120));
}

TEST(Resize, ShrinksWithoutAntialiasingAfterMirroring) {
  const Image image = image_of_reds({5, 1}, {0, 10, 40, 90, 160});
  EXPECT_THAT(resized_reds(image, {.side = 2}), ElementsAre(0, 65, 0, 65));
  EXPECT_THAT(resized_reds(image, {.side = 2, .mirror = true}), ElementsAre(160, 25, 160, 25));
}

TEST(Resize, ScalesThenOffsets) {
  EXPECT_THAT(resized_reds(image_of_reds({1, 1}, {100}), {.side = 1, .scale = 0.5F, .offset = -1}),
              ElementsAre(49));
}

std::string box_features(const std::vector<float>& lefts) {
  return floats_feature("image/object/bbox/xmin", lefts) + floats_feature("image/object/bbox/ymin", {0.25F}) +
         floats_feature("image/object/bbox/xmax", {0.5F}) + floats_feature("image/object/bbox/ymax", {1.5F});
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
      {integers_feature("image/class/label", {1}), "'image/encoded' is missing"},
      {strings_feature("image/encoded", {"pixels"}), "'image/class/label' is missing"},
      {sound + integers_feature("image/class/label", {1, 2}), "2 values"},
      {imagenet_example("pixels", 1001), "label is 1001, but the classes are 0 to 1000"},
      {imagenet_example("pixels", -1), "label is -1"},
      {imagenet_example("pixels", int64_t{1} << 32), "label is 4294967296"},
      {sound + box_features({0, 0}), "2 xmin, 1 ymin"},
      {sound + box_features({std::numeric_limits<float>::quiet_NaN()}), "NaN"},
  };
  for (const auto& [record, cause] : cases) {
    EXPECT_THAT([&] { parse_labelled_image(record, 1001); }, fails_saying(cause));
  }
}

}  // namespace
}  // namespace cnnbench
