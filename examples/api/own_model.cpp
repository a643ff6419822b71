// Defines a small residual network and benchmarks it. Its arguments are flags of cnnbench:
//
//   own_model --batch_size=64 --forward_only

#include <cnnbench/cnnbench.h>

#include <cstdint>
#include <exception>
#include <iostream>

namespace {

using cnnbench::Model;
using cnnbench::Tensor;

Tensor conv_norm(Model& m, Tensor x, std::int64_t channels, std::int64_t kernel, std::int64_t stride) {
  return m.batch_norm(m.conv(x, {.channels = channels, .kernel = kernel, .stride = stride, .bias = false}));
}

Tensor residual(Model& m, Tensor x, std::int64_t channels) {
  const bool widens = channels != x.channels();
  Tensor y = m.relu(conv_norm(m, x, channels, 3, widens ? 2 : 1));
  y = conv_norm(m, y, channels, 3, 1);
  if (widens) {
    x = conv_norm(m, x, channels, 1, 2);
  }
  return m.relu(m.add(x, y));
}

Model small_network() {
  Model m("own_model", {.image_side = 32, .batch_size = 128});
  Tensor x = m.relu(conv_norm(m, m.images(), 16, 3, 1));
  for (const int channels : {16, 32, 64}) {
    x = residual(m, x, channels);
  }
  m.dense(m.spatial_mean(x), {.features = 1001});
  return m;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const cnnbench::Result result = cnnbench::benchmark(small_network(), {.flags = {argv + 1, argv + argc}});
    std::cout << "An image takes " << 1e3 / result.images_per_second << " ms.\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
