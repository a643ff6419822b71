#include <gmock/gmock.h>

#include <set>

#include "base/text.h"
#include "formats/record_bytes.h"
#include "input/file_input.h"
#include "support/temporary_folder.h"

namespace cnnbench::input {
namespace {

TEST(WorkerShares, AreDisjointAndMakeUpTheDataWhateverTheSeeds) {
  Random random(5);
  for (int trial = 0; trial < 40; ++trial) {
    const TemporaryFolder folder;
    const int64_t workers = 1 + random.below(4);
    const int64_t files = 1 + random.below(trial % 2 == 0 ? 6 : 40);
    std::multiset<std::string> written;
    for (int64_t file = 0; file < files; ++file) {
      std::string shard;
      for (int64_t left = workers + random.below(5); left > 0; --left) {
        shard += formats::tfrecord(*written.insert(formatted("{} of {}", left, file)));
      }
      folder.write(formatted("train-{:05}-of-{:05}", file, files), shard);
    }
    std::multiset<std::string> read;
    for (int64_t worker = 0; worker < workers; ++worker) {
      const auto records = FileInput(folder.path(), Split::kTraining,
                                     {.share = {.index = worker, .count = workers}}, random.bits())
                               .read_records();
      while (const std::optional<formats::Record> record = records->next()) {
        read.insert(record->bytes);
      }
    }
    ASSERT_EQ(read, written) << workers << " workers, " << files << " files";
  }
}

}  // namespace
}  // namespace cnnbench::input
