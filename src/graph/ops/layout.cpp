#include "graph/ops/layout.h"

#include "base/text.h"
#include "graph/autodiff.h"
#include "graph/ops/rules.h"

namespace cnnbench::graph {

Types Concat::infer(const Types& inputs) {
  const Shape& first = expect_channels(inputs, 0);
  Types expected;
  int64_t total = 0;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const int64_t channels = expect_channels(inputs, input).channels();
    expected.push_back({first.with_channels(channels)});
    total += channels;
  }
  expect_types(inputs, expected);
  return {{first.with_channels(total)}};
}

void Concat::gradient(Backward& backward) {
  Range channels;
  for (size_t input = 0; input < backward.input_count(); ++input) {
    channels = {.begin = channels.end, .end = channels.end + backward.input_shape(input).channels()};
    backward.derive(input, SliceChannels{channels}, {backward.dy()});
  }
}

Types SliceChannels::infer(const Types& inputs) const {
  const Shape& x = expect_channels(inputs, 0);
  expect_types(inputs, {{x}});
  if (channels.begin < 0 || channels.end > x.channels()) {
    throw GraphError(
        formatted("{} has no channels {} to {}", x.to_string(), channels.begin, channels.end - 1));
  }
  return {{x.with_channels(channels.size())}};
}

void SliceChannels::gradient(Backward& backward) const { backward.give_channels(0, channels, backward.dy()); }

Types Flatten::infer(const Types& inputs) {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{x}});
  return {{Shape{x[0], x[1] * x[2] * x[3]}}};
}

void Flatten::gradient(Backward& backward) const {
  backward.derive(0, Unflatten{.format = format, .images = backward.input_shape(0)}, {backward.dy()});
}

Types Unflatten::infer(const Types& inputs) const {
  expect_types(inputs, Flatten::infer({{images}}));
  return {{images}};
}

Types TakeExamples::infer(const Types& inputs) const {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{Shape{x[0] / parts * parts, x[1], x[2], x[3]}}});
  return {{Shape{x[0] / parts, x[1], x[2], x[3]}}};
}

Types PutExamples::infer(const Types& inputs) const {
  const Shape& x = expect_rank(inputs, 0, 4);
  expect_types(inputs, {{x}});
  return {{Shape{x[0] * parts, x[1], x[2], x[3]}}};
}

}  // namespace cnnbench::graph
