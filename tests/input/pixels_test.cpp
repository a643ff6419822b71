#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/error.h"
#include "input/image_ops.h"
#include "input/preprocess.h"
#include "input/sample_data.h"

// The expected values with three decimals are those of TensorFlow 2.19's own ops.

namespace cnnbench::input {
namespace {

using enum ResizeMethod;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

void on_each_instruction_set(const std::function<void()>& test) {
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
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
  resize(image, options, std::span(values).first(values.size() - 1));
  EXPECT_EQ(values.back(), -99) << "written past the end";
  std::vector<float> reds;
  for (size_t i = 0; i + 1 < values.size(); i += 3) {
    EXPECT_NEAR(values[i + 1], values[i] + 1, 1e-3);
    EXPECT_NEAR(values[i + 2], values[i] + 2, 1e-3);
    reds.push_back(values[i]);
  }
  return reds;
}

TEST(Resize, EnlargesFromTheTopLeftCornerAndClampsAtTheEdges) {
  EXPECT_THAT(resized_reds(image_of_reds({2, 2}, {0, 20, 100, 120}), {.side = 4}),
              ElementsAre(0, 10, 20, 20, 50, 60, 70, 70, 100, 110, 120, 120, 100, 110, 120, 120));
}

TEST(Resize, EveryMethodAgreesWithTensorFlow) {
  struct Case {
    ResizeMethod method;
    std::vector<float> shrunk;
    std::vector<float> mirrored_enlarged_and_cut;
  };
  const std::vector<Case> cases = {
      {kNearest, {0, 88, 204, 37, 231, 203, 83, 239, 173}, {203, 243, 243, 26, 13, 13, 26, 13, 13}},
      {kBilinear,
       {0, 74.333, 151.333, 111, 169.222, 91.222, 86, 155.889, 61.778},
       {87.545, 111.364, 187.303, 45.152, 65.384, 175.616, 110.758, 112.253, 203.747}},
      {kBicubic,
       {0, 74.953, 158.441, 122.369, 191.423, 78.531, 78.608, 181.768, 44.721},
       {60.813, 110.838, 207.170, 3.918, 43.428, 193.882, 108.900, 114.501, 240.741}},
      {kArea,
       {47.229, 153.400, 163.571, 91.514, 120.086, 116.943, 77.686, 114.371, 119.343},
       {137.571, 151, 198.714, 22.286, 13, 145.143, 101.400, 69.400, 178.829}},
  };
  const Image image = image_of_reds(
      {7, 5}, {0,  11, 88,  47, 204, 125, 126, 37,  101, 231, 243, 203, 177, 231, 148, 15, 198, 13,
               26, 53, 160, 83, 3,   239, 107, 173, 3,   163, 92,  65,  104, 25,  144, 27, 240});
  on_each_instruction_set([&] {
    for (const Case& expected : cases) {
      EXPECT_THAT(resized_reds(image, {.side = 3, .method = expected.method}),
                  Pointwise(FloatNear(0.01), expected.shrunk));
      EXPECT_THAT(resized_reds(
                      image, {.side = 3, .method = expected.method, .before_cut = {{11, 9}}, .mirror = true}),
                  Pointwise(FloatNear(0.01), expected.mirrored_enlarged_and_cut));
    }
  });
}

TEST(Resize, KeepsAFlatColourAtAnySize) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const ImageSize size = {1 + random.below(2 << random.below(8)), 1 + random.below(20)};
    const int64_t side = 1 + random.below(9);
    const ResizeOptions options = {.side = side,
                                   .method = static_cast<ResizeMethod>(trial % 4),
                                   .before_cut = {{side + random.below(9), side + random.below(9)}},
                                   .mirror = trial % 3 == 0};
    ASSERT_THAT(resized_reds(image_of_reds(size, std::vector<uint8_t>(size.area(), 200)), options),
                testing::Each(FloatNear(200, 0.01)));
  }
}

TEST(Resize, ScalesThenOffsets) {
  std::vector<float> values(3);
  resize(image_of_reds({1, 1}, {100}), {.side = 1, .normalization = {.scale = 0.5F, .offsets = {-1, -2, -3}}},
         values);
  EXPECT_THAT(values, ElementsAre(49, 48.5, 48));
}

// Enough copies to fill some vectors and part of another.
std::vector<float> repeated(const std::vector<float>& pixels) {
  std::vector<float> copies;
  for (int i = 0; i < 7; ++i) {
    copies.insert(copies.end(), pixels.begin(), pixels.end());
  }
  return copies;
}

TEST(Distortion, AgreesWithTensorFlow) {
  const std::vector<std::pair<Distortion, std::vector<float>>> cases = {
      {{ColourSpace::kHsv, -20, 1.4, 0.15, 0.7, false},
       {189.011, 163.895, 24.500, 22.411, 26.812, 18.900, 46.211, 120.192, 150.500, 103.611, 108.012, 100.100,
        144.837, 32.412, 171.500, 54.137, 196.912, 24.500}},
      {{ColourSpace::kHsv, 25, 0.6, -0.19, 1.3, true},
       {255, 127.940, 255, 4.914, 8.100, 0, 218.868, 252.500, 163.160, 157.760, 164.900, 160.360, 142.160,
        255, 255, 255, 126.340, 161.346}},
      {{ColourSpace::kYiq, 10, 1.3, 0.08, 0.8, true},
       {255, 0, 196.787, 43.188, 39.671, 28.075, 107.577, 203.739, 77.566, 140.105, 132.428, 132.984, 21.974,
        104.746, 202.197, 255, 186.924, 40.224}},
  };
  on_each_instruction_set([&] {
    for (const auto& [distortion, expected] : cases) {
      std::vector<float> pixels =
          repeated({250, 10, 30, 5, 12, 2, 90, 200, 140, 128, 128, 128, 40, 60, 230, 255, 240, 0});
      distort_colours(distortion, {}, pixels);
      // tf.image.rgb_to_yiq has more digits in its matrix than the op that tf_cnn_benchmarks calls.
      EXPECT_THAT(pixels, Pointwise(FloatNear(distortion.space == ColourSpace::kYiq ? 0.5 : 0.01),
                                    repeated(expected)));
    }
  });
}

TEST(Distortion, OfNothingOnlyNormalizes) {
  Random random(2);
  for (const ColourSpace space : {ColourSpace::kYiq, ColourSpace::kHsv}) {
    std::vector<float> pixels(3 * 101);
    std::vector<float> expected(pixels.size());
    for (size_t i = 0; i < pixels.size(); ++i) {
      pixels[i] = 51 * random.below(6);  // so that channels tie, and some pixels are grey or black
      expected[i] = 2 * pixels[i] + i % 3;
    }
    distort_colours({.space = space}, {.scale = 2, .offsets = {0, 1, 2}}, pixels);
    EXPECT_THAT(pixels, Pointwise(FloatNear(0.01), expected));
  }
}

TEST(Distortion, TurnsTheHueHalfAsFarInYiqAndAlternatesTheOrder) {
  Random random(3);
  for (const auto& [space, most] : {std::pair(ColourSpace::kYiq, 0.1), {ColourSpace::kHsv, 0.2}}) {
    std::vector<float> hues;
    for (int position = 0; position < 1000; ++position) {
      const Distortion distortion = sample_distortion(space, position, random);
      ASSERT_EQ(distortion.contrast_first, position % 2 == 1);
      hues.push_back(distortion.hue);
    }
    EXPECT_NEAR(std::ranges::min(hues), -most, 0.005);
    EXPECT_NEAR(std::ranges::max(hues), most, 0.005);
  }
}

TEST(Preprocessing, OnlyMlPerfIgnoresTheBoxes) {
  const std::string jpeg = make_jpeg();
  const LabelledImage example = {.encoded = jpeg,
                                 .boxes = {{0.8F, 0.8F, 0.2F, 0.2F}}};  // no crop can meet it
  const auto is_cropped = [&](Preprocessor preprocessor) {
    Random random(4);
    const Preprocessing stages(datasets().front(), {.preprocessor = preprocessor}, Split::kTraining,
                               {.side = 8});
    return stages.decode(example, random).size != JpegOptions().size;
  };
  EXPECT_FALSE(is_cropped(Preprocessor::kDefault));
  EXPECT_FALSE(is_cropped(Preprocessor::kOfficialModels));
  EXPECT_TRUE(is_cropped(Preprocessor::kMlPerf));
}

TEST(Preprocessing, OfficialEvaluationCutsFrom256PixelsWhateverTheSide) {
  const Recipe official = {.preprocessor = Preprocessor::kOfficialModels};
  std::vector<uint8_t> columns(128 * 128);
  std::ranges::generate(columns, [next = 0]() mutable { return next++ % 128; });
  std::vector<float> values(4 * 4 * 3);
  Random random(5);
  Preprocessing(datasets().front(), official, Split::kValidation, {.side = 4})
      .resize(image_of_reds({128, 128}, columns), 0, random, values);
  EXPECT_FLOAT_EQ(values[0], 63 - 123.68F);
  EXPECT_FLOAT_EQ(values[9], 64.5F - 123.68F);
  EXPECT_THROW(Preprocessing(datasets().front(), official, Split::kValidation, {.side = 299}), UsageError);
}

}  // namespace
}  // namespace cnnbench::input
