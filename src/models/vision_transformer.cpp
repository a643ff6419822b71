// Dosovitskiy et al. 2021, "An Image is Worth 16x16 Words": ViT-B/16, without dropout as in torchvision.
// Tokens are images of one column, [N, tokens, 1, features], so that a dense layer is a 1x1 convolution and
// has the kernels and fusions of those.

#include <cmath>
#include <cstdint>
#include <vector>

#include "graph/builder.h"
#include "models/families.h"
#include "models/modern_layers.h"

namespace cnnbench::models {
namespace {

constexpr int64_t kTokenFeatures = 768;

// The class token, then one for each patch, with their positions added.
Value embed_patches(Builder& b, Value images) {
  const auto scope = b.named_scope("embedding");
  const Value patches =
      modern::conv_bias(b, "patches", images,
                        {.channels = kTokenFeatures, .kernel = 16, .stride = 16, .padding = Padding::kValid});
  const Shape grid = b.shape(patches);
  const int64_t examples = grid[0];
  const int64_t tokens = 1 + grid[1] * grid[2];
  const Value first =
      b.apply(Broadcast{{examples, kTokenFeatures}}, {b.variable({.name = "class_token"}, {kTokenFeatures})});
  const Value others = b.apply(Reshape{{examples, (tokens - 1) * kTokenFeatures}}, {patches});
  const Value all = b.apply(Reshape{{examples, tokens, 1, kTokenFeatures}}, {b.concat({first, others})});
  const Value positions =
      b.variable({.name = "positions", .initializer = {.deviation = 0.02F}}, {tokens, 1, kTokenFeatures});
  return b.apply(Binary{Arithmetic::kAdd}, {all, positions});
}

Value self_attention(Builder& b, Value x) {
  constexpr int64_t kHeads = 12;
  constexpr int64_t kHeadFeatures = kTokenFeatures / kHeads;
  const auto scope = b.named_scope("attention");
  x = modern::conv_bias(b, "qkv", modern::layer_norm(b, "norm", x), {.channels = 3 * kTokenFeatures});
  std::vector<Value> parts;
  for (const int64_t begin : {int64_t{0}, kTokenFeatures, 2 * kTokenFeatures}) {
    parts.push_back(b.apply(SliceChannels{{.begin = begin, .end = begin + kTokenFeatures}}, {x}));
  }
  x = b.apply(Attention{.heads = kHeads, .scale = 1 / std::sqrt(float{kHeadFeatures})}, parts);
  return modern::conv_bias(b, "project", x, {.channels = kTokenFeatures});
}

Value perceptron(Builder& b, Value x) {
  const auto scope = b.named_scope("mlp");
  x = modern::conv_bias(b, "expand", modern::layer_norm(b, "norm", x), {.channels = 4 * kTokenFeatures});
  return modern::conv_bias(b, "project", b.apply(Unary{Gelu{}}, {x}), {.channels = kTokenFeatures});
}

Value vit_b_16(Builder& b, Value images) {
  Value x = embed_patches(b, images);
  for (int block = 0; block < 12; ++block) {
    const Builder::Scope scope(b, "block");
    x = b.add(x, self_attention(b, x));
    x = b.add(x, perceptron(b, x));
  }
  x = modern::layer_norm(b, "norm", x);
  constexpr int64_t kClassToken[] = {0};
  x = b.apply(Resample::of(1, Resample::Taps::picking(b.shape(x)[1], kClassToken)), {x});
  return modern::dense(b, "logits", b.apply(Reshape{{b.shape(x)[0], kTokenFeatures}}, {x}), modern::kClasses);
}

}  // namespace

std::vector<Model> vision_transformer_models() {
  return {modern::classifier("vit_b_16", vit_b_16, fixed_rate(0.001))};
}

}  // namespace cnnbench::models
