#include "formats/safetensors.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "formats/damage.h"
#include "formats/record_bytes.h"
#include "support/temporary_folder.h"

namespace cnnbench::formats {
namespace {

using testing::ElementsAre;

std::string as_string(const HostTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

std::string file_bytes(const std::string& header, const std::string& data) {
  return little_endian<uint64_t>(header.size()) + header + data;
}

std::string one_tensor(std::string_view dtype, std::string_view shape, std::string_view offsets) {
  return file_bytes(
      formatted(R"({{"w":{{"dtype":{},"shape":{},"data_offsets":{}}}}})", dtype, shape, offsets), "12345678");
}

class Safetensors : public testing::Test {
 protected:
  SafetensorsReader open(const std::string& contents) const {
    return SafetensorsReader(folder_.write("weights", contents));
  }
  // Of tensor "w" as float32[2].
  auto reading(const std::string& contents) const {
    return [this, contents] { open(contents).read("w", {.shape = {2}}); };
  }

  TemporaryFolder folder_;
};

TEST_F(Safetensors, ReadsPastMetadataAndTensorsOfOtherTypes) {
  const SafetensorsReader file = open(file_bytes(R"({"__metadata__": {"format": "pt"},
      "w": {"dtype": "I32", "shape": [], "data_offsets": [2, 6]},
      "half": {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]}}  )",
                                                 "xx" + little_endian(-7)));
  EXPECT_THAT(file.names(), ElementsAre("half", "w"));
  EXPECT_TRUE(file.contains("w"));
  EXPECT_FALSE(file.contains("__metadata__"));
  EXPECT_EQ(file.read("w", {.element = ElementType::kInt32}).values<int32_t>()[0], -7);
}

TEST_F(Safetensors, AMismatchNamesTheFileAndTheTensor) {
  EXPECT_THAT(reading(file_bytes("{}", "")), fails_saying("weights'", "no tensor 'w'"));
  EXPECT_THAT(reading(one_tensor(R"("BF16")", "[4]", "[0,8]")),
              fails_saying("weights'", "'w'", "BF16", "F32"));
  EXPECT_THAT(reading(one_tensor(R"("F32")", "[1,2]", "[0,8]")), fails_saying("'w'", "[1, 2]", "[2]"));
  EXPECT_THAT(
      [&] { open(one_tensor(R"("F32")", "[1099511627776]", "[0,8]")).read("w", {.shape = {1LL << 40}}); },
      fails_saying("'w'", "has 8 bytes"));
}

TEST_F(Safetensors, RefusesMalformedHeaders) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"short", "only 5 bytes"},
      {little_endian(~uint64_t{0}) + "{}", "declares a header"},
      {file_bytes("[]", ""), "not a JSON object"},
      {file_bytes("{\"w\xFF\": 1}", ""), "not a JSON object"},
      {file_bytes(std::string(100'000, '['), ""), "nested"},
      {file_bytes(R"({"w": 1})", ""), "dtype"},
      {one_tensor("4", "[2]", "[0,8]"), "dtype"},
      {one_tensor(R"("F32")", "[-2]", "[0,8]"), "shape"},
      {one_tensor(R"("F32")", "[2.5]", "[0,8]"), "shape"},
      {one_tensor(R"("F32")", "[2]", "[0,18446744073709551615]"), "data_offsets"},
      {one_tensor(R"("F32")", "[2]", "[8,0]"), "data_offsets"},
      {one_tensor(R"("F32")", "[2]", "[0]"), "data_offsets"},
      {one_tensor(R"("F32")", "[2]", "[0,9]"), "only 8"},
      {one_tensor(R"("F32")", "[1]", "[0,4]"), "belongs to no tensor"},
      {one_tensor(R"("F32")", "[2]", R"([0,8]},"v":{"dtype":"F32","shape":[1],"data_offsets":[4,8])"),
       "belongs to two tensors"},
  };
  for (const auto& [contents, cause] : cases) {
    EXPECT_THAT(reading(contents), fails_saying("weights'", cause));
  }
}

TEST_F(Safetensors, RefusesAHugeHeaderBeforeAllocating) {
  const auto path = folder_.write("sparse", little_endian(uint64_t{20} << 20));
  std::filesystem::resize_file(path, 21 << 20);
  EXPECT_THAT([&] { return SafetensorsReader(path).names(); }, fails_saying("over the limit"));
}

TEST_F(Safetensors, AFailedWriteLeavesTheOldFile) {
  const auto path = folder_.write("weights", "old");
  const std::vector<TensorDeclaration> tensors = {{.name = "w"}};
  EXPECT_THROW(write_safetensors(path, tensors, [](size_t, std::span<std::byte>) { throw RunError("lost"); }),
               RunError);
  EXPECT_EQ(read_file_if_present(path), "old");
}

TEST_F(Safetensors, RandomTensorsSurvive) {
  Random random(1);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<TensorDeclaration> tensors;
    std::vector<std::string> data;
    for (int64_t count = random.below(5); count > 0; --count) {
      std::vector<int64_t> sizes(random.below(4));
      std::ranges::generate(sizes, [&] { return random.below(4); });
      tensors.push_back(
          {.name = formatted("layer{}/\"é\"", count),
           .type = {.shape = Shape(sizes), .element = static_cast<ElementType>(random.below(3))}});
      data.push_back(random_bytes(random, tensors.back().type.bytes()));
    }
    write_safetensors(folder_.path() / "weights", tensors, [&](size_t index, std::span<std::byte> bytes) {
      std::ranges::copy(std::as_bytes(std::span(data[index])), bytes.begin());
    });
    const SafetensorsReader file(folder_.path() / "weights");
    EXPECT_EQ(file.names().size(), tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      EXPECT_EQ(as_string(file.read(tensors[i].name, tensors[i].type)), data[i]);
    }
  }
}

TEST_F(Safetensors, ADamagedHeaderGivesTheRightValuesOrAnError) {
  const std::string sound = one_tensor(R"("F32")", "[2]", "[0,8]");
  const size_t header_end = sound.size() - 8;
  Random random(2);
  for (size_t length = 0; length < sound.size(); ++length) {
    EXPECT_TRUE(is_refused(reading(sound.substr(0, length))));
  }
  for (int trial = 0; trial < 200; ++trial) {
    const std::string damaged = mutate(sound.substr(0, header_end), random) + sound.substr(header_end);
    is_refused([&] { EXPECT_EQ(as_string(open(damaged).read("w", {.shape = {2}})), "12345678"); });
  }
}

}  // namespace
}  // namespace cnnbench::formats
