#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "formats/cifar.h"
#include "formats/damage.h"
#include "formats/record_bytes.h"
#include "support/temporary_folder.h"

namespace cnnbench::formats {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

// {b"data": np.array([[0, 10, 92], [200, 255, 39]], np.uint8), "labels": [300, np.int16(-2)]}, from Python 3
// and NumPy 2.
const std::vector<std::string> kPickles = {
    // protocol 0
    "(dp0\nc_codecs\nencode\np1\n(Vdata\np2\nVlatin1\np3\ntp4\nRp5\ncnumpy._core.multiarray\n_reconstru"
    "ct\np6\n(cnumpy\nndarray\np7\n(I0\ntp8\ng1\n(Vb\np9\ng3\ntp10\nRp11\ntp12\nRp13\n(I1\n(I2\nI3\ntp1"
    "4\ncnumpy\ndtype\np15\n(Vu1\np16\nI00\nI01\ntp17\nRp18\n(I3\nV|\np19\nNNNI-1\nI-1\nI0\ntp20\nbI00"
    "\ng1\n(V\134u0000\134u000a\134u005c\310\377'\np21\ng3\ntp22\nRp23\ntp24\nbsVlabels\np25\n(lp26\nI3"
    "00\nacnumpy._core.multiarray\nscalar\np27\n(g15\n(Vi2\np28\nI00\nI01\ntp29\nRp30\n(I3\nV<\np31\nNN"
    "NI-1\nI-1\nI0\ntp32\nbg1\n(V\376\377\np33\ng3\ntp34\nRp35\ntp36\nRp37\nas."s,
    // protocol 2
    "\200\002}q\000(c_codecs\nencode\nq\001X\004\000\000\000dataq\002X\006\000\000\000latin1q\003\206q"
    "\004Rq\005cnumpy._core.multiarray\n_reconstruct\nq\006cnumpy\nndarray\nq\007K\000\205q\010h\001X"
    "\001\000\000\000bq\011h\003\206q\nRq\013\207q\014Rq\015(K\001K\002K\003\206q\016cnumpy\ndtype\nq"
    "\017X\002\000\000\000u1q\020\211\210\207q\021Rq\022(K\003X\001\000\000\000|q\023NNNJ\377\377\377"
    "\377J\377\377\377\377K\000tq\024b\211h\001X\010\000\000\000\000\n\134\303\210\303\277'q\025h\003"
    "\206q\026Rq\027tq\030bX\006\000\000\000labelsq\031]q\032(M,\001cnumpy._core.multiarray\nscalar\nq"
    "\033h\017X\002\000\000\000i2q\034\211\210\207q\035Rq\036(K\003X\001\000\000\000<q\037NNNJ\377\377"
    "\377\377J\377\377\377\377K\000tq bh\001X\004\000\000\000\303\276\303\277q!h\003\206q\042Rq#\206q$R"
    "q%eu."s,
    // protocol 4
    "\200\004\225\350\000\000\000\000\000\000\000}\224(C\004data\224\214\026numpy._core.multiarray\224"
    "\214\014_reconstruct\224\223\224\214\005numpy\224\214\007ndarray\224\223\224K\000\205\224C\001b"
    "\224\207\224R\224(K\001K\002K\003\206\224h\005\214\005dtype\224\223\224\214\002u1\224\211\210\207"
    "\224R\224(K\003\214\001|\224NNNJ\377\377\377\377J\377\377\377\377K\000t\224b\211C\006\000\n\134"
    "\310\377'\224t\224b\214\006labels\224]\224(M,\001h\002\214\006scalar\224\223\224h\016\214\002i2"
    "\224\211\210\207\224R\224(K\003\214\001<\224NNNJ\377\377\377\377J\377\377\377\377K\000t\224bC\002"
    "\376\377\224\206\224R\224eu."s,
    // protocol 5
    "\200\005\225\352\000\000\000\000\000\000\000}\224(C\004data\224\214\023numpy._core.numeric\224\214"
    "\013_frombuffer\224\223\224(\226\006\000\000\000\000\000\000\000\000\n\134\310\377'\224\214\005num"
    "py\224\214\005dtype\224\223\224\214\002u1\224\211\210\207\224R\224(K\003\214\001|\224NNNJ\377\377"
    "\377\377J\377\377\377\377K\000t\224bK\002K\003\206\224\214\001C\224t\224R\224\214\006labels\224]"
    "\224(M,\001\214\026numpy._core.multiarray\224\214\006scalar\224\223\224h\010\214\002i2\224\211\210"
    "\207\224R\224(K\003\214\001<\224NNNJ\377\377\377\377J\377\377\377\377K\000t\224bC\002\376\377\224"
    "\206\224R\224eu."s,
    // The same in the spelling of Python 2's protocol 0, with the labels as a big-endian array.
    "(dS'data'\ncnumpy.core.multiarray\n_reconstruct\np1\n(tR(I1\n(L2L\nL3L\ntcnumpy\ndtype\np2\n(S'u1'\ntR("
    "I3\n"
    "S'|'\ntbI00\nS\"\\x00\\n\\\\\\xc8\\xff'\"\ntbsS'labels'\ng1\n(tR(I1\n(I2\ntg2\n(S'i2'\ntR(I3\nS'>'"
    "\ntbI00\n"
    "S'\\x01,\\xff\\xfe'\ntbs."s,
};

class OwnedPickle {
 public:
  explicit OwnedPickle(std::string bytes) : bytes_(std::move(bytes)), pickle_(bytes_) {}

  const PickledObject& root() const { return pickle_.root(); }

 private:
  std::string bytes_;
  Pickle pickle_;
};

TEST(Pickle, ReadsEveryProtocol) {
  for (const std::string& bytes : kPickles) {
    const OwnedPickle pickle(bytes);
    const PickledArray data = as_array(*pickle.root().find("data"));
    EXPECT_THAT(data.shape, ElementsAre(2, 3));
    EXPECT_EQ(data.bytes, "\0\n\\\xC8\xFF'"s);
    EXPECT_THAT(as_integers(*pickle.root().find("labels"), 2), ElementsAre(300, -2));
    EXPECT_EQ(pickle.root().find("absent"), nullptr);
  }
}

TEST(Pickle, RefusesCode) {
  for (const char* bytes : {"cos\nsystem\n(Vtrue\ntR.", "Vos\nVsystem\n\x93."}) {
    EXPECT_THAT([&] { OwnedPickle{bytes}; }, fails_saying("'os.system', which is code"));
  }
  EXPECT_THAT([] { OwnedPickle{"cnumpy\nload\n."}; }, fails_saying("'numpy.load'"));
  EXPECT_THAT([] { OwnedPickle{"(ios\nsystem\n."}; }, fails_saying("0x69 is no instruction"));
}

TEST(Pickle, BoundsItsWork) {
  EXPECT_THAT([] { OwnedPickle{"\x8E" + little_endian(uint64_t{1} << 60)}; }, fails_saying("ends early"));
  EXPECT_THAT([] { OwnedPickle{std::string(kMaxPickleInstructions, '(') + "N."}; }, fails_saying("limit"));
  const OwnedPickle deep("N" + std::string(100'000, '\x85') + ".");
  EXPECT_EQ(deep.root().items.size(), 1);
  const OwnedPickle circle("]q\x01h\x01\x61.");
  EXPECT_EQ(&circle.root().at(0), &circle.root());
}

void read_entries(const std::string& bytes) {
  const OwnedPickle pickle(bytes);
  if (const PickledObject* data = pickle.root().find("data")) {
    const PickledArray array = as_array(*data);
    EXPECT_LE(array.bytes.size(), bytes.size());
  }
  if (const PickledObject* labels = pickle.root().find("labels")) {
    as_integers(*labels, 2);
  }
}

TEST(Pickle, EveryCutIsDamageAndRandomDamageIsRefusedOrStaysInBounds) {
  Random random(1);
  int refusals = 0;
  for (const std::string& bytes : kPickles) {
    for (size_t length = 0; length < bytes.size(); ++length) {
      ASSERT_THAT([&] { read_entries(bytes.substr(0, length)); }, fails_saying("ends early"));
    }
    for (int trial = 0; trial < 1000; ++trial) {
      refusals += static_cast<int>(is_refused([&] { read_entries(mutate(bytes, random)); }));
    }
  }
  EXPECT_GT(refusals, 2500);
}

class CifarPickle : public testing::Test {
 protected:
  // `shape` and `labels` are instructions that push integers.
  static std::string batch(const std::string& shape, const std::string& pixels, const std::string& labels,
                           char order = 'C') {
    return "(Vdata\ncnumpy.core.numeric\n_frombuffer\n(B" + little_endian<uint32_t>(pixels.size()) + pixels +
           "cnumpy\ndtype\n(Vu1\ntR(I3\nV|\ntb(" + shape + "tV" + order + "\ntRVlabels\n(" + labels + "ld.";
  }

  std::unique_ptr<RecordReader> open(const std::string& contents) const {
    return open_cifar_batch(folder_.write("test_batch", contents));
  }

  TemporaryFolder folder_;
  const std::string first_ = std::string(kCifarImageBytes, 'a');
  const std::string second_ = std::string(kCifarImageBytes, 'b');
};

TEST_F(CifarPickle, YieldsItsRowsInEitherOrderOfStorage) {
  std::string by_columns;
  for (int64_t i = 0; i < kCifarImageBytes; ++i) {
    by_columns += "ab";
  }
  for (const std::string& contents : {batch("I2\nI3072\n", first_ + second_, "I7\nI0\n"),
                                      batch("I2\nI3\nI32\nI32\n", first_ + second_, "I7\nI0\n"),
                                      batch("I2\nI3072\n", by_columns, "I7\nI0\n", 'F')}) {
    const auto reader = open(contents);
    EXPECT_THAT(*reader->next(), testing::FieldsAre(first_, testing::_, 7, false));
    EXPECT_THAT(*reader->next(), testing::FieldsAre(second_, testing::_, 0, false));
    EXPECT_FALSE(reader->next());
  }
}

TEST_F(CifarPickle, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"<html>", "is no pickle"},
      {"}.", "no key 'data'"},
      {batch("I1\nI32\nI32\nI3\n", first_, "I0\n"), "uint8[1, 32, 32, 3] instead of uint8[N, 3072]"},
      {batch("I6004799503160662\nI3072\n", first_, "I0\n"), "do not match its shape"},
      {batch("I1\nI3072\n", first_, "I0\nI1\n"), "'labels' are unusable: there are 2 instead of 1"},
      {batch("I1\nI3072\n", first_, "F0.5\n"), "where an integer belongs"},
  };
  for (const auto& [contents, cause] : cases) {
    EXPECT_THAT([&] { open(contents); }, fails_saying("test_batch': ", cause));
  }
  const auto huge = folder_.write("huge", "");
  std::filesystem::resize_file(huge, kMaxPickleBytes + 1);
  EXPECT_THAT([&] { open_cifar_batch(huge); }, fails_saying("over the limit"));
}

}  // namespace
}  // namespace cnnbench::formats
