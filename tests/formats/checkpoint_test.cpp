#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "formats/checkpoint_list.h"
#include "formats/damage.h"
#include "formats/protobuf.h"
#include "formats/record.h"
#include "formats/tensor_bundle.h"
#include "support/temporary_folder.h"

namespace cnnbench::formats {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

template <typename Number>
BundleTensor tensor_of(const char* name, BundleType type, const Shape& shape,
                       const std::vector<Number>& values) {
  return {.name = name, .type = type, .shape = shape, .fill = [values](std::span<std::byte> bytes) {
            std::ranges::copy(std::as_bytes(std::span(values)), bytes.begin());
          }};
}

class Bundle : public testing::Test {
 protected:
  Bundle() {
    write_bundle(prefix_, {tensor_of<float>("kernel", BundleType::kFloat32, {2, 3}, {1, 2, 3, 4, 5, 6}),
                           tensor_of<int64_t>("global_step", BundleType::kInt64, {}, {int64_t{1} << 40}),
                           tensor_of<int32_t>("count", BundleType::kInt32, {}, {-7})});
  }

  std::string contents(const char* name) const { return read_file_if_present(folder_.path() / name).value(); }

  // Whatever it does not refuse must be right.
  void read_all() const {
    const BundleReader reader(prefix_);
    const HostTensor kernel = reader.read_floats("kernel", {2, 3});
    EXPECT_THAT(kernel.values<float>(), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_EQ(reader.read_integer("global_step"), int64_t{1} << 40);
    EXPECT_EQ(reader.read_integer("count"), -7);
  }

  void rewrite_entry(const std::string& name, const WireWriter& later_fields) const {
    SortedTable table = parse_sorted_table(contents(kIndex));
    table.at(name) += later_fields.bytes();
    folder_.write(kIndex, serialize_sorted_table(table));
  }

  static constexpr const char* kIndex = "model.ckpt-1.index";
  static constexpr const char* kData = "model.ckpt-1.data-00000-of-00001";
  TemporaryFolder folder_;
  fs::path prefix_ = folder_.path() / "model.ckpt-1";
};

TEST_F(Bundle, ReadsWhatItWrote) {
  read_all();
  EXPECT_THAT(BundleReader(prefix_).names(), ElementsAre("count", "global_step", "kernel"));
}

TEST_F(Bundle, WidensSixteenBits) {
  write_bundle(prefix_,
               {tensor_of<uint16_t>("half", BundleType::kFloat16, {5}, {0x3C00, 0xC100, 1, 0x7BFF, 0xFC00}),
                tensor_of<uint16_t>("brain", BundleType::kBfloat16, {1}, {0xBFC0})});
  const HostTensor half = BundleReader(prefix_).read_floats("half", {5});
  EXPECT_THAT(half.values<float>(),
              ElementsAre(1, -2.5, 0x1p-24, 65504, -std::numeric_limits<float>::infinity()));
  EXPECT_EQ(BundleReader(prefix_).read_floats("brain", {1}).values<float>()[0], -1.5);
}

TEST_F(Bundle, ReadsSeveralShards) {
  rewrite_entry("", WireWriter().add_integer(1, 2));
  rewrite_entry("kernel", WireWriter().add_integer(3, 1).add_integer(4, 0));
  folder_.write("model.ckpt-1.data-00000-of-00002", contents(kData).substr(0, 12));
  EXPECT_THAT([&] { read_all(); }, fails_saying("data-00001-of-00002"));
  folder_.write("model.ckpt-1.data-00001-of-00002", contents(kData).substr(12));
  read_all();
}

TEST_F(Bundle, RemovesWhatItWrote) {
  EXPECT_TRUE(has_bundle_files(prefix_));
  remove_bundle(prefix_);
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(Bundle, NamesWhatDoesNotFit) {
  const BundleReader reader(prefix_);
  EXPECT_THAT([&] { reader.read_floats("biases", {3}); },
              fails_saying("model.ckpt-1", "'biases'", "--model"));
  EXPECT_THAT([&] { reader.read_floats("kernel", {3, 2}); }, fails_saying("'kernel'", "[2, 3]", "[3, 2]"));
  EXPECT_THAT([&] { reader.read_floats("count", {}); }, fails_saying("'count'", "float32"));
}

TEST_F(Bundle, NamesDamagedData) {
  const std::string data = contents(kData);
  folder_.write(kData, data.substr(0, 20));
  EXPECT_THAT([&] { read_all(); }, fails_saying(kData, "cut short", "'kernel'"));
  folder_.write(kData, data.substr(0, data.size() - 1) + 'x');
  EXPECT_THAT([&] { read_all(); }, fails_saying(kData, "checksum", "'kernel'"));
}

TEST_F(Bundle, RefusesHugeClaimsBeforeAllocating) {
  const std::string index = contents(kIndex);
  rewrite_entry("kernel", WireWriter().add_integer(5, std::numeric_limits<int64_t>::max()));
  EXPECT_THAT([&] { read_all(); }, fails_saying("cut short"));
  rewrite_entry("", WireWriter().add_integer(1, 1'000'000'000));
  EXPECT_THAT([&] { read_all(); }, fails_saying(kIndex, "1000000000 data files"));
  // The footer, which has no checksum.
  folder_.write(kIndex, std::string(index).replace(index.size() - 48, 7, "\x01\xFF\xFF\xFF\xFF\xFF\x7F"));
  EXPECT_THAT([&] { read_all(); }, fails_saying(kIndex, "no room"));
  fs::resize_file(folder_.path() / kIndex, kMaxTableBytes + 1);
  EXPECT_THAT([&] { read_all(); }, fails_saying(kIndex, "limit"));
}

TEST_F(Bundle, NeverMisreadsADamagedEntry) {
  const SortedTable sound = parse_sorted_table(contents(kIndex));
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 100; ++trial) {
    SortedTable table = sound;
    std::string& entry = std::next(table.begin(), random.below(std::ssize(table)))->second;
    entry = mutate(entry, random);
    std::ofstream(folder_.path() / kIndex) << serialize_sorted_table(table);  // without a slow fsync
    refused += is_refused([&] { read_all(); }) ? 1 : 0;
  }
  EXPECT_GT(refused, 50);
}

TEST_F(Bundle, SurvivesAFailedRewrite) {
  const BundleTensor failing{.name = "kernel",
                             .fill = [](std::span<std::byte>) { throw RunError("failed"); }};
  EXPECT_THROW(write_bundle(prefix_, {failing}), RunError);
  read_all();
}

TEST(SortedTable, SpansSeveralBlocks) {
  Random random(2);
  SortedTable table;
  for (int entry = 0; entry < 300; ++entry) {
    table[random_bytes(random, random.below(20))] = random_bytes(random, random.below(5000));
  }
  EXPECT_TRUE(parse_sorted_table(serialize_sorted_table(table)) == table);
}

TEST(SortedTable, NeverMisreadsDamage) {
  const SortedTable table = {{"", "header"}, {"conv0/biases", "a"}, {"conv0/kernel", "b"}};
  const std::string bytes = serialize_sorted_table(table);
  Random random(3);
  for (int trial = 0; trial < 3000; ++trial) {
    is_refused([&] { EXPECT_EQ(parse_sorted_table(mutate(bytes, random)), table); });
  }
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_TRUE(is_refused([&] { parse_sorted_table(bytes.substr(0, length)); }));
  }
}

TEST(SortedTable, RefusesLengthsThatOverflowUnderASoundChecksum) {
  std::string bytes = serialize_sorted_table({{"key", "a value"}});
  constexpr size_t kBlockAndKind = 3 + 3 + 7 + 8 + 1;
  bytes.replace(1, 6, "\xFF\xFF\xFF\xFF\x0F\x02");  // the key's length and the value's add up to 1 in 32 bits
  const uint32_t checksum = masked_crc32c(bytes.substr(0, kBlockAndKind));
  bytes.replace(kBlockAndKind, 4, reinterpret_cast<const char*>(&checksum), 4);
  EXPECT_THAT([&] { parse_sorted_table(bytes); }, fails_saying("4294967295"));
}

TEST(CheckpointList, HasTensorFlowsForm) {
  EXPECT_EQ(format_checkpoint_list({.newest = "model.ckpt-2", .kept = {"model.ckpt-1", "model.ckpt-2"}}),
            "model_checkpoint_path: \"model.ckpt-2\"\n"
            "all_model_checkpoint_paths: \"model.ckpt-1\"\n"
            "all_model_checkpoint_paths: \"model.ckpt-2\"\n");
}

TEST(CheckpointList, ReadsWhatEditorsAndLaterTensorFlowsWrite) {
  const CheckpointList list = parse_checkpoint_list(
      "\xEF\xBB\xBF# rolled back\r\n\r\n  model_checkpoint_path :'/caf\\303\\xA9/a' # here\r\n"
      "all_model_checkpoint_paths:\t\"C:\\\\runs\\\\b\"\r"
      "all_model_checkpoint_timestamps: 1.5e9\nlast_preserved_timestamp: 1541783045.1");
  EXPECT_EQ(list.newest, "/caf\u00E9/a");
  EXPECT_THAT(list.kept, ElementsAre("C:\\runs\\b"));
}

TEST(CheckpointList, NamesTheFaultyLine) {
  EXPECT_THAT([] { parse_checkpoint_list(""); }, fails_saying("no model_checkpoint_path"));
  EXPECT_THAT([] { parse_checkpoint_list("\nmodel_checkpoint_path: a"); }, fails_saying("line 2", "quotes"));
  EXPECT_THAT([] { parse_checkpoint_list("model_checkpoint_path: \"a\n"); },
              fails_saying("line 1", "closing"));
  EXPECT_THAT([] { parse_checkpoint_list("path: \"a\""); }, fails_saying("line 1", "expected"));
}

TEST(CheckpointList, KeepsAnyPathAndSurvivesAnyDamage) {
  Random random(4);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string path = "p" + random_bytes(random, random.below(12));
    std::erase(path, '\0');
    const CheckpointList list{.newest = path, .kept = {"a", path}};
    const std::string text = format_checkpoint_list(list);
    ASSERT_EQ(parse_checkpoint_list(text), list);
    is_refused([&] { EXPECT_NE(parse_checkpoint_list(mutate(text, random)).newest, ""); });
  }
}

}  // namespace
}  // namespace cnnbench::formats
