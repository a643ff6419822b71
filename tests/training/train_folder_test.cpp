#include "training/train_folder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "formats/damage.h"
#include "formats/tensor_bundle.h"
#include "support/temporary_folder.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

void write_empty_bundle(const fs::path& prefix) { write_bundle(prefix, {}); }

std::set<int64_t> steps_in(const fs::path& folder) {
  std::set<int64_t> steps;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (const std::optional<int64_t> step = step_in_name(file.path().stem())) {
      steps.insert(*step);
    }
  }
  return steps;
}

void add_checkpoints(const fs::path& path, int64_t most_kept, const std::vector<int64_t>& steps) {
  TrainFolder folder(path, most_kept);
  for (const int64_t step : steps) {
    folder.add(step, write_empty_bundle);
  }
}

TEST(TrainFolder, KeepsTheNewestAcrossRuns) {
  const TemporaryFolder temporary;
  const fs::path path = temporary.path() / "new/folder";
  EXPECT_EQ(find_checkpoint(path), std::nullopt);
  add_checkpoints(path, 0, {1, 2, 10, 11});
  EXPECT_THAT(steps_in(path), ElementsAre(1, 2, 10, 11));
  add_checkpoints(path, 3, {12});
  EXPECT_THAT(steps_in(path), ElementsAre(10, 11, 12));
  EXPECT_EQ(find_checkpoint(path), path / "model.ckpt-12");
}

TEST(TrainFolder, KeepsTheLastCheckpointWhenAWriteFails) {
  const TemporaryFolder temporary;
  TrainFolder folder(temporary.path(), 1);
  folder.add(1, write_empty_bundle);
  EXPECT_THROW(folder.add(2, [](const fs::path&) { throw RunError("full"); }), RunError);
  EXPECT_EQ(find_checkpoint(temporary.path()), temporary.path() / "model.ckpt-1");
  folder.add(3, write_empty_bundle);
  EXPECT_THAT(steps_in(temporary.path()), ElementsAre(3));
}

TEST(TrainFolder, FinishesADeletionThatAKillCutShort) {
  const TemporaryFolder temporary;
  add_checkpoints(temporary.path(), 0, {1, 2, 3});
  fs::remove(temporary.path() / "model.ckpt-2.index");
  add_checkpoints(temporary.path(), 3, {4});
  EXPECT_THAT(steps_in(temporary.path()), ElementsAre(1, 3, 4));
  EXPECT_THAT(parse_checkpoint_list(read_file_if_present(temporary.path() / "checkpoint").value()).kept,
              ElementsAre("model.ckpt-1", "model.ckpt-3", "model.ckpt-4"));
}

TEST(TrainFolder, DeletesNothingOutsideItself) {
  const TemporaryFolder other;
  const TemporaryFolder own;
  add_checkpoints(other.path(), 1, {5});
  const std::string recorded = "\"" + (other.path() / "model.ckpt-5").string() + "\"\n";
  own.write("checkpoint", "model_checkpoint_path: " + recorded + "all_model_checkpoint_paths: " + recorded);
  EXPECT_EQ(find_checkpoint(own.path()), other.path() / "model.ckpt-5");
  add_checkpoints(own.path(), 1, {6});
  EXPECT_THAT(steps_in(other.path()), ElementsAre(5));
}

TEST(TrainFolder, ServesOneRunAtATime) {
  const TemporaryFolder temporary;
  const TrainFolder first(temporary.path(), 1);
  EXPECT_THAT([&] { const TrainFolder second(temporary.path(), 1); }, fails_saying("another run"));
}

TEST(FindCheckpoint, TakesAPrefixAFileOrAMovedFolder) {
  const TemporaryFolder temporary;
  const fs::path prefix = temporary.path() / "model.ckpt-7";
  write_empty_bundle(prefix);
  EXPECT_EQ(find_checkpoint(prefix), prefix);
  EXPECT_EQ(find_checkpoint(bundle_index_path(prefix)), prefix);
  EXPECT_EQ(find_checkpoint(temporary.path() / "model.ckpt-8"), std::nullopt);
  EXPECT_THAT([&] { const TrainFolder folder(prefix, 1); }, fails_saying("names one checkpoint"));

  temporary.write("checkpoint", "model_checkpoint_path: \"/old/place/model.ckpt-7\"");
  EXPECT_EQ(find_checkpoint(temporary.path()), prefix);
  remove_bundle(prefix);
  EXPECT_THAT([&] { find_checkpoint(temporary.path()); }, fails_saying("model.ckpt-7.index", "missing"));
  temporary.write("checkpoint", "");
  EXPECT_THAT([&] { find_checkpoint(temporary.path()); },
              fails_saying("checkpoint'", "model_checkpoint_path"));
}

}  // namespace
}  // namespace cnnbench
