// Szegedy et al. 2015, "Rethinking the Inception Architecture" (v3), and 2016, "Inception-v4"; without
// auxiliary heads. The branches of a module are listed in braces, which C++ does evaluate in order.

#include <initializer_list>

#include "graph/builder.h"
#include "models/families.h"

namespace cnnbench::models {
namespace {

constexpr PoolOptions kSmooth{.kernel = 3, .stride = 1, .padding = Padding::kSame};
constexpr PoolOptions kReduce{.kernel = 3, .stride = 2};

constexpr ConvOptions same(int64_t channels, int64_t height = 1, int64_t width = 1) {
  return {.channels = channels, .kernel = height, .kernel_width = width};
}
constexpr ConvOptions valid_3x3(int64_t channels) {
  return {.channels = channels, .kernel = 3, .padding = Padding::kValid};
}
constexpr ConvOptions reduce_3x3(int64_t channels) {
  return {.channels = channels, .kernel = 3, .stride = 2, .padding = Padding::kValid};
}

// Convolutions in a row, each with batch norm and ReLU.
Value chain(Builder& b, Value x, std::initializer_list<ConvOptions> layers) {
  for (const ConvOptions& layer : layers) {
    x = b.relu(b.conv_norm(x, layer, {}));
  }
  return x;
}

// tf_cnn_benchmarks gives every Inception module the number 0.
Builder::Scope module(Builder& b, const char* kind) { return {b, kind, 0}; }

Value v3_grid_35(Builder& b, Value x, int64_t pooled) {
  const auto scope = module(b, "incept_v3_a");
  return b.concat({chain(b, x, {same(64)}), chain(b, x, {same(48), same(64, 5, 5)}),
                   chain(b, x, {same(64), same(96, 3, 3), same(96, 3, 3)}),
                   chain(b, b.average_pool(x, kSmooth), {same(pooled)})});
}

Value v3_reduce_to_17(Builder& b, Value x) {
  const auto scope = module(b, "incept_v3_b");
  return b.concat({chain(b, x, {reduce_3x3(384)}), chain(b, x, {same(64), same(96, 3, 3), reduce_3x3(96)}),
                   b.max_pool(x, kReduce)});
}

Value v3_grid_17(Builder& b, Value x, int64_t n) {
  const auto scope = module(b, "incept_v3_c");
  return b.concat({chain(b, x, {same(192)}), chain(b, x, {same(n), same(n, 1, 7), same(192, 7, 1)}),
                   chain(b, x, {same(n), same(n, 7, 1), same(n, 1, 7), same(n, 7, 1), same(192, 1, 7)}),
                   chain(b, b.average_pool(x, kSmooth), {same(192)})});
}

Value v3_reduce_to_8(Builder& b, Value x) {
  const auto scope = module(b, "incept_v3_d");
  return b.concat({chain(b, x, {same(192), reduce_3x3(320)}),
                   chain(b, x, {same(192), same(192, 1, 7), same(192, 7, 1), reduce_3x3(192)}),
                   b.max_pool(x, kReduce)});
}

Value v3_grid_8(Builder& b, Value x, Value pooled) {
  const auto scope = module(b, "incept_v3_e");
  std::vector<Value> branches = {chain(b, x, {same(320)})};
  const auto fork = [&](Value stem) {
    branches.insert(branches.end(), {chain(b, stem, {same(384, 1, 3)}), chain(b, stem, {same(384, 3, 1)})});
  };
  fork(chain(b, x, {same(384)}));
  fork(chain(b, x, {same(448), same(384, 3, 3)}));
  branches.push_back(chain(b, pooled, {same(192)}));
  return b.concat(branches);
}

Value common_stem(Builder& b, Value images) {
  return chain(b, images, {reduce_3x3(32), valid_3x3(32), same(64, 3, 3)});
}

Value inception3(Builder& b, Value images) {
  Value x = b.max_pool(common_stem(b, images), kReduce);
  x = b.max_pool(chain(b, x, {same(80), valid_3x3(192)}), kReduce);
  for (const int64_t pooled : {32, 64, 64}) {
    x = v3_grid_35(b, x, pooled);
  }
  x = v3_reduce_to_17(b, x);
  for (const int64_t width : {128, 160, 160, 192}) {
    x = v3_grid_17(b, x, width);
  }
  x = v3_reduce_to_8(b, x);
  x = v3_grid_8(b, x, b.average_pool(x, kSmooth));
  return b.spatial_mean(v3_grid_8(b, x, b.max_pool(x, kSmooth)));
}

Value v4_stem(Builder& b, Value images) {
  Value x = common_stem(b, images);
  {
    const auto scope = module(b, "incept_v4_sa");
    x = b.concat({b.max_pool(x, kReduce), chain(b, x, {reduce_3x3(96)})});
  }
  {
    const auto scope = module(b, "incept_v4_sb");
    x = b.concat({chain(b, x, {same(64), valid_3x3(96)}),
                  chain(b, x, {same(64), same(64, 7, 1), same(64, 1, 7), valid_3x3(96)})});
  }
  const auto scope = module(b, "incept_v4_sc");
  return b.concat({chain(b, x, {reduce_3x3(192)}), b.max_pool(x, kReduce)});
}

Value v4_grid_35(Builder& b, Value x) {
  const auto scope = module(b, "incept_v4_a");
  return b.concat({chain(b, b.average_pool(x, kSmooth), {same(96)}), chain(b, x, {same(96)}),
                   chain(b, x, {same(64), same(96, 3, 3)}),
                   chain(b, x, {same(64), same(96, 3, 3), same(96, 3, 3)})});
}

Value v4_reduce_to_17(Builder& b, Value x) {
  const auto scope = module(b, "incept_v4_ra");
  return b.concat({b.max_pool(x, kReduce), chain(b, x, {reduce_3x3(384)}),
                   chain(b, x, {same(192), same(224, 3, 3), reduce_3x3(256)})});
}

Value v4_grid_17(Builder& b, Value x) {
  const auto scope = module(b, "incept_v4_b");
  return b.concat(
      {chain(b, b.average_pool(x, kSmooth), {same(128)}), chain(b, x, {same(384)}),
       chain(b, x, {same(192), same(224, 1, 7), same(256, 7, 1)}),
       chain(b, x, {same(192), same(192, 1, 7), same(224, 7, 1), same(224, 1, 7), same(256, 7, 1)})});
}

Value v4_reduce_to_8(Builder& b, Value x) {
  const auto scope = module(b, "incept_v4_rb");
  return b.concat({b.max_pool(x, kReduce), chain(b, x, {same(192), reduce_3x3(192)}),
                   chain(b, x, {same(256), same(256, 1, 7), same(320, 7, 1), reduce_3x3(320)})});
}

Value v4_grid_8(Builder& b, Value x) {
  constexpr ConvOptions kAcross = same(256, 1, 3);
  constexpr ConvOptions kDown = same(256, 3, 1);
  const auto scope = module(b, "incept_v4_c");
  std::vector<Value> branches = {chain(b, b.average_pool(x, kSmooth), {same(256)}), chain(b, x, {same(256)})};
  const Value shallow = chain(b, x, {same(384)});
  branches.insert(branches.end(), {chain(b, shallow, {kAcross}), chain(b, shallow, {kDown})});
  const Value deep = chain(b, x, {same(384), same(448, 1, 3), same(512, 3, 1)});
  branches.insert(branches.end(), {chain(b, deep, {kDown}), chain(b, deep, {kAcross})});
  return b.concat(branches);
}

Value inception4(Builder& b, Value images) {
  const auto repeat = [&](int times, Value (*grid)(Builder&, Value), Value x) {
    for (int i = 0; i < times; ++i) {
      x = grid(b, x);
    }
    return x;
  };
  Value x = repeat(4, v4_grid_35, v4_stem(b, images));
  x = repeat(7, v4_grid_17, v4_reduce_to_17(b, x));
  x = repeat(3, v4_grid_8, v4_reduce_to_8(b, x));
  return b.dropout(b.spatial_mean(x), 0.8F);
}

}  // namespace

std::vector<Model> inception_models() {
  return {{.name = "inception3", .image_side = 299, .features = inception3},
          {.name = "inception4", .image_side = 299, .features = inception4}};
}

}  // namespace cnnbench::models
