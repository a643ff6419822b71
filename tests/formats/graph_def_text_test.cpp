#include "formats/graph_def_text.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "formats/input_file.h"
#include "formats/protobuf.h"

namespace cnnbench::formats {
namespace {

std::string sample_graph_def() {
  const WireWriter list = WireWriter().add_bytes(3, "\x01\x02").add_integer(3, -1).add_integer(6, 19);
  const WireWriter attribute =
      WireWriter().add_bytes(1, "k").add_message(2, WireWriter().add_message(1, list));
  const WireWriter node = WireWriter().add_bytes(1, "a\"\xFF").add_integer(99, 1).add_message(5, attribute);
  return WireWriter().add_message(1, node).bytes();
}

TEST(GraphDefText, ShowsPackedAndPlainListsAndSkipsUnknownFields) {
  EXPECT_EQ(format_graph_def(sample_graph_def()),
            "node {\n  name: \"a\\042\\377\"\n  attr {\n    key: \"k\"\n    value {\n      list {\n"
            "        i: 1\n        i: 2\n        i: -1\n        type: DT_HALF\n      }\n    }\n  }\n}\n");
}

TEST(GraphDefText, IsPlainTextOrRefusedWhateverTheDamage) {
  int refused = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Random random(seed);
    std::string bytes = sample_graph_def();
    bytes[random.below(std::ssize(bytes))] = static_cast<char>(random.below(256));
    try {
      for (const char letter : format_graph_def(bytes)) {
        ASSERT_TRUE(letter == '\n' || (letter >= ' ' && letter <= '~')) << seed;
      }
    } catch (const FormatError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace cnnbench::formats
