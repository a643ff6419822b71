#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <vector>

#include "base/random.h"
#include "models/onnx/layout.h"

namespace cnnbench::models::onnx {
namespace {

int64_t offset_by(const Factors& factors, int64_t index) {
  int64_t offset = 0;
  for (const Factor factor : std::views::reverse(factors)) {
    offset += index % factor.size * factor.step;
    index /= factor.size;
  }
  return offset;
}

// Of each element, in row-major order.
std::vector<int64_t> offsets_in(const Layout& layout) {
  Factors all;
  for (int axis = 0; axis < layout.shape().rank(); ++axis) {
    all.insert(all.end(), layout.factors(axis).begin(), layout.factors(axis).end());
  }
  std::vector<int64_t> offsets(layout.shape().elements());
  for (int64_t index = 0; index < std::ssize(offsets); ++index) {
    offsets[index] = offset_by(all, index);
  }
  return offsets;
}

Axes random_order(Random& random, int rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int axis = 1; axis < rank; ++axis) {
    std::swap(order[axis], order[random.below(axis + 1)]);
  }
  return order;
}

// Of 360 elements.
Shape random_shape(Random& random) {
  std::vector<int64_t> sizes(1 + random.below(5), 1);
  for (const int64_t prime : {2, 2, 2, 3, 3, 5}) {
    sizes[random.below(sizes.size())] *= prime;
  }
  return Shape(sizes);
}

Layout random_layout(Random& random, const Shape& shape) {
  const Shape before = random_shape(random);
  const std::optional<Layout> layout =
      Layout::ordered(before, random_order(random, before.rank())).reshaped(shape);
  return layout.value_or(Layout::ordered(shape, random_order(random, shape.rank())));
}

TEST(OnnxLayout, AReshapeMovesNoElement) {
  Random random(1);
  int reshaped = 0;
  for (int trial = 0; trial < 500; ++trial) {
    const Layout before = random_layout(random, random_shape(random));
    const Shape shape = random_shape(random);
    if (const std::optional<Layout> after = before.reshaped(shape)) {
      ASSERT_EQ(after->shape(), shape);
      ASSERT_EQ(offsets_in(*after), offsets_in(before));
      ++reshaped;
    }
  }
  EXPECT_GT(reshaped, 100);
}

TEST(OnnxLayout, AWalkPutsEachElementWhereTheTargetHasIt) {
  Random random(2);
  for (int trial = 0; trial < 500; ++trial) {
    const Shape shape = random_shape(random);
    const Layout source = random_layout(random, shape);
    const Layout target = random_layout(random, shape);
    ASSERT_TRUE(source.walk_for(Layout::row_major(shape)) && Layout::row_major(shape).walk_for(target));
    if (const std::optional<Factors> walk = source.walk_for(target)) {
      std::vector<int64_t> found = offsets_in(target);
      std::ranges::transform(found, found.begin(), [&](int64_t index) { return offset_by(*walk, index); });
      ASSERT_EQ(found, offsets_in(source));
    }
  }
}

TEST(OnnxLayout, EachDerivedLayoutIsDense) {
  Random random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const Layout layout = random_layout(random, random_shape(random));
    const auto axis = static_cast<int>(random.below(layout.shape().rank()));
    for (const Layout& derived :
         {layout.with_innermost({axis}), layout.without({axis}), layout.with_size(axis, 7)}) {
      const std::vector<int64_t> offsets = offsets_in(derived);
      ASSERT_TRUE(std::ranges::is_permutation(offsets, std::views::iota(int64_t{0}, std::ssize(offsets))));
    }
  }
}

TEST(OnnxLayout, AnImageThatGrowsFromOnePixelIsNhwc) {
  const Layout grown = Layout::row_major({1, 8, 1, 1}).with_size(3, 5).with_size(2, 4);
  EXPECT_EQ(offsets_in(grown), offsets_in(Layout::ordered({1, 8, 4, 5}, {0, 2, 3, 1})));
}

TEST(FileLayout, GoesToTheFileAndBack) {
  const Shape oihw{37, 5, 3, 2};
  const Layout hwio = Layout::ordered(oihw, {2, 3, 1, 0});
  const graph::FileLayout layout{.shape = oihw, .axes = *Layout::row_major(oihw).walk_for(hwio)};
  std::vector<float> in_file(2 * oihw.elements());
  std::iota(in_file.begin(), in_file.end(), 0);
  std::vector<float> in_graph(in_file.size());
  layout.from_file(in_file, in_graph);
  const std::vector<int64_t> offsets = offsets_in(hwio);
  for (size_t index = 0; index < in_file.size(); ++index) {
    ASSERT_EQ(in_graph[index / offsets.size() * offsets.size() + offsets[index % offsets.size()]],
              in_file[index]);
  }
  std::vector<float> again(in_file.size());
  layout.to_file(in_graph, again);
  EXPECT_EQ(again, in_file);
}

}  // namespace
}  // namespace cnnbench::models::onnx
