// Szegedy et al. 2014, "Going Deeper with Convolutions", Table 1; without LRN, dropout or auxiliary heads.

#include <initializer_list>

#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

constexpr PoolOptions kReduce{.kernel = 3, .stride = 2, .padding = Padding::kSame};

struct Widths {
  int64_t one_by_one;
  int64_t before_3x3;
  int64_t three_by_three;
  int64_t before_5x5;
  int64_t five_by_five;
  int64_t after_pool;
};

Value conv(Builder& b, Value x, int64_t channels, int64_t kernel = 1, int64_t stride = 1) {
  return b.relu(b.conv_bias(x, {.channels = channels, .kernel = kernel, .stride = stride}));
}

Value stage(Builder& b, Value x, std::initializer_list<Widths> modules) {
  for (const Widths& widths : modules) {
    // tf_cnn_benchmarks gives every Inception module the number 0.
    const Builder::Scope scope(b, "incept_v1", 0);
    x = b.concat(
        {conv(b, x, widths.one_by_one), conv(b, conv(b, x, widths.before_3x3), widths.three_by_three, 3),
         conv(b, conv(b, x, widths.before_5x5), widths.five_by_five, 5),
         conv(b, b.max_pool(x, {.kernel = 3, .stride = 1, .padding = Padding::kSame}), widths.after_pool)});
  }
  return x;
}

Value googlenet(Builder& b, Value x) {
  x = b.max_pool(conv(b, x, 64, 7, 2), kReduce);
  x = b.max_pool(conv(b, conv(b, x, 64), 192, 3), kReduce);
  x = stage(b, x, {{64, 96, 128, 16, 32, 32}, {128, 128, 192, 32, 96, 64}});
  x = stage(b, b.max_pool(x, kReduce),
            {{192, 96, 208, 16, 48, 64},
             {160, 112, 224, 24, 64, 64},
             {128, 128, 256, 24, 64, 64},
             {112, 144, 288, 32, 64, 64},
             {256, 160, 320, 32, 128, 128}});
  x = stage(b, b.max_pool(x, kReduce), {{256, 160, 320, 32, 128, 128}, {384, 192, 384, 48, 128, 128}});
  return b.spatial_mean(x);
}

}  // namespace

std::vector<Model> googlenet_models() {
  return {{.name = "googlenet", .image_side = 224, .features = googlenet}};
}

}  // namespace cnnbench::models
