#include <gmock/gmock.h>
#include <sys/stat.h>
#include <zlib.h>

#include <filesystem>
#include <string>
#include <vector>

#include "formats/damage.h"
#include "formats/example.h"
#include "formats/protobuf.h"
#include "formats/record.h"
#include "formats/record_bytes.h"
#include "support/temporary_folder.h"

namespace cnnbench::formats {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::IsEmpty;

constexpr int kZlib = MAX_WBITS;
constexpr int kGzip = MAX_WBITS + 16;

std::string compressed(std::string plain, int window_bits) {
  std::string packed(plain.size() * 2 + 100, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_in = static_cast<uInt>(plain.size()),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window_bits, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

class TfRecord : public testing::Test {
 protected:
  // Leaves in `records_` what came before any error.
  void read_path(const std::filesystem::path& path) {
    records_.clear();
    TfRecordReader reader(path);
    while (auto record = reader.next()) {
      records_.push_back(record->bytes);
    }
  }
  void read(const std::string& contents) { read_path(folder_.write("shard", contents)); }
  auto reading(const std::string& contents) {
    return [this, contents] { read(contents); };
  }

  TemporaryFolder folder_;
  std::vector<std::string> records_;
};

TEST_F(TfRecord, ReadsWhatTensorFlowWrote) {
  read("\x03\x00\x00\x00\x00\x00\x00\x00\xB0\x99\x49\x0E\x61\x62\x63\x6E\x57\xF1\x21"s);
  EXPECT_THAT(records_, ElementsAre("abc"));
  EXPECT_EQ(frame_record("abc"), tfrecord("abc"));
}

TEST_F(TfRecord, AnEmptyFileHasNoRecords) {
  read("");
  EXPECT_THAT(records_, IsEmpty());
}

TEST_F(TfRecord, DamageNamesTheFileTheRecordAndItsOffset) {
  std::string contents = tfrecord("first") + tfrecord("second");
  EXPECT_THAT(reading(contents.substr(0, 25)), fails_saying("shard', record 2 at byte 21", "ends inside"));
  EXPECT_THAT(reading(contents.substr(0, 41)), fails_saying("record 2 at byte 21", "declares 6 bytes"));
  contents[35] = '?';
  EXPECT_THAT(reading(contents), fails_saying("record 2 at byte 21", "data do not match their checksum"));
  contents[21] = 5;
  EXPECT_THAT(reading(contents), fails_saying("record 2 at byte 21", "length does not match its checksum"));
}

TEST_F(TfRecord, RefusesAbsurdLengthsBeforeAllocating) {
  for (const uint64_t length : {uint64_t{6} << 30, uint64_t{1} << 63, ~uint64_t{0}}) {
    EXPECT_THAT(reading(with_checksum(little_endian(length))), fails_saying(std::to_string(length)));
  }
  const auto path = folder_.write("sparse", with_checksum(little_endian(kMaxRecordBytes + 1)));
  std::filesystem::resize_file(path, 2 * kMaxRecordBytes);
  EXPECT_THAT([&] { read_path(path); }, fails_saying("over the limit of 64.00 MiB"));
}

TEST_F(TfRecord, ReadsGzipAndZlibAlsoWhenConcatenated) {
  Random random(4);
  const std::string large = random_bytes(random, 300'000);
  for (const int window_bits : {kGzip, kZlib, 9}) {
    read(compressed(tfrecord("a") + tfrecord(large), window_bits) + compressed(tfrecord("b"), window_bits));
    EXPECT_THAT(records_, ElementsAre("a", large, "b"));
    read(compressed("", window_bits));
    EXPECT_THAT(records_, IsEmpty());
  }
}

TEST_F(TfRecord, DamageToACompressedFileNeverPasses) {
  const std::string contents = compressed(tfrecord("first") + tfrecord("second"), kGzip);
  for (size_t length = 2; length < contents.size(); ++length) {
    ASSERT_THAT(reading(contents.substr(0, length)), fails_saying("shard', record", "ends early"));
  }
  Random random(5);
  for (int trial = 0; trial < 200; ++trial) {
    if (!is_refused(reading(mutate(contents, random)))) {
      ASSERT_THAT(records_, ElementsAre("first", "second"));
    }
  }
}

TEST_F(TfRecord, ALengthMayLookLikeACompressionHeader) {
  for (const size_t length : {0x088B1F, 0x9C78}) {
    read(tfrecord(std::string(length, 'x')));
    EXPECT_EQ(records_.at(0).size(), length);
  }
}

TEST_F(TfRecord, RefusesWhatIsNoRegularFile) {
  const auto pipe = folder_.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THAT([&] { read_path(pipe); }, fails_saying(pipe.string(), "a pipe or a device"));
  EXPECT_THAT([&] { read_path(folder_.path()); }, fails_saying("a folder"));
  EXPECT_THAT([&] { read_path(folder_.path() / "absent"); }, fails_saying("absent", "No such file"));
}

TEST_F(TfRecord, NoticesAFileThatShrinks) {
  const auto path = folder_.write("shard", tfrecord("abcdef"));
  TfRecordReader reader(path);
  std::filesystem::resize_file(path, 14);
  EXPECT_THAT([&] { reader.next(); }, fails_saying("at byte 14", "shrunk"));
}

TEST_F(TfRecord, RandomDamageNeverYieldsAWrongRecord) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<std::string> written(1 + random.below(4));
    std::string contents;
    for (std::string& data : written) {
      data = random_bytes(random, random.below(40));
      contents += tfrecord(data);
    }
    read(contents);
    ASSERT_EQ(records_, written);

    for (const std::string& damaged :
         {mutate(contents, random), contents.substr(0, random.below(std::ssize(contents)))}) {
      const bool refused = is_refused(reading(damaged));
      std::string accepted;
      for (const std::string& data : records_) {
        accepted += tfrecord(data);
      }
      EXPECT_TRUE(contents.starts_with(accepted));
      EXPECT_EQ(refused, accepted != damaged);
    }
  }
}

TEST(WireReader, SplitsFieldsOfEveryType) {
  const std::string message = "\x08\xAC\x02" + ("\x11" + little_endian(1.0)) + bytes_field(300, "text") +
                              ("\x25" + little_endian(2.5F));
  WireReader reader(message);
  EXPECT_EQ(WireReader(reader.next_field()->payload).read_varint(), 300);
  EXPECT_EQ(reader.next_field()->type, WireType::kFixed64);
  EXPECT_EQ(reader.next_field()->number, 300);
  EXPECT_EQ(WireReader(reader.next_field()->payload).read_float(), 2.5F);
  EXPECT_FALSE(reader.next_field());
  EXPECT_EQ(WireReader(message).next_bytes_field(300), "text");
}

TEST(WireReader, RefusesMalformedFields) {
  const auto reading = [](const std::string& bytes) { return [bytes] { WireReader(bytes).next_field(); }; };
  EXPECT_THAT(reading("\0\0"s), fails_saying("number 0"));
  EXPECT_THAT(reading("\x0B"), fails_saying("wire type 3"));
  EXPECT_THAT(reading("\x08" + std::string(11, '\x80')), fails_saying("longer than ten bytes"));
  EXPECT_THAT(reading("\x0A" + varint(~uint64_t{0})), fails_saying("0 are left"));
}

TEST(Example, ReadsWhatTensorFlowWrote) {
  const std::string bytes =
      "\x0A\x39\x0A\x0D\x0A\x01\x73\x12\x08\x0A\x06\x0A\x02\x68\x69\x0A\x00\x0A\x11\x0A\x01\x66\x12\x0C"
      "\x12\x0A\x0A\x08\x00\x00\x00\x3F\x00\x00\x00\xC0\x0A\x15\x0A\x01\x69\x12\x10\x1A\x0E\x0A\x0C\xFF"
      "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01\xAC\x02"s;
  const Example example(bytes);
  EXPECT_THAT(example.strings("s"), ElementsAre("hi", ""));
  EXPECT_THAT(example.floats("f"), ElementsAre(0.5F, -2.0F));
  EXPECT_THAT(example.integers("i"), ElementsAre(-1, 300));
  EXPECT_THAT(example.integers("absent"), IsEmpty());
}

TEST(Example, SkipsUnknownFieldsAndTakesTheLastOfAName) {
  const std::string bytes = integers_feature("i", {1}) + bytes_field(9, "new") + integers_feature("i", {2});
  EXPECT_THAT(Example(bytes).integers("i"), ElementsAre(2));
}

TEST(Example, NamesAFeatureOfTheWrongKind) {
  const std::string bytes = floats_feature("label", {3});
  EXPECT_THAT([&] { Example(bytes).integers("label"); }, fails_saying("'label' holds floats, not integers"));
}

TEST(Example, RandomListsSurvivePackedOrNot) {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::string> strings;
    std::vector<float> floats;
    std::vector<int64_t> integers;
    for (int64_t count = random.below(5); count > 0; --count) {
      strings.push_back(random_bytes(random, random.below(200)));
      floats.push_back(random.uniform(-9, 9));
      integers.push_back(static_cast<int64_t>(random.bits()) >> random.below(64));
    }
    const bool packed = trial % 2 == 0;
    const std::string bytes = strings_feature("s", strings) + floats_feature("f", floats, packed) +
                              integers_feature("i", integers, packed);
    EXPECT_THAT(Example(bytes).strings("s"), ElementsAreArray(strings));
    EXPECT_EQ(Example(bytes).floats("f"), floats);
    EXPECT_EQ(Example(bytes).integers("i"), integers);
  }
}

// An Example has no checksum, so damage may yield other values; but never bytes from outside it.
TEST(Example, RandomDamageIsRefusedOrStaysInBounds) {
  const std::string sound = strings_feature("s", {"one", "two"}) + floats_feature("f", {1, 2}) +
                            integers_feature("i", {-5, 500}, false);
  Random random(3);
  int refusals = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string damaged =
        trial < std::ssize(sound) ? sound.substr(0, trial) : mutate(mutate(sound, random), random);
    // Without a string's spare room, so that a sanitizer sees any read past the end.
    const std::vector<char> exact(damaged.begin(), damaged.end());
    refusals += static_cast<int>(is_refused([&] {
      const Example example({exact.data(), exact.size()});
      for (const std::string_view text : example.strings("s")) {
        EXPECT_TRUE(text.data() >= exact.data() && text.data() + text.size() <= exact.data() + exact.size());
      }
      EXPECT_LE(example.floats("f").size() + example.integers("i").size(), exact.size());
    }));
  }
  EXPECT_GT(refusals, 1000);
}

}  // namespace
}  // namespace cnnbench::formats
