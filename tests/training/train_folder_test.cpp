#include "training/train_folder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "formats/checkpoint_list.h"
#include "formats/damage.h"
#include "formats/tensor_bundle.h"
#include "support/temporary_folder.h"
#include "training/weights.h"

namespace cnnbench::training {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

void write_empty_bundle(const fs::path& prefix) { formats::write_bundle(prefix, {}); }

std::set<int64_t> steps_in(const fs::path& folder) {
  std::set<int64_t> steps;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (const std::optional<int64_t> step = step_in_name(file.path().stem())) {
      steps.insert(*step);
    }
  }
  return steps;
}

// Another step's, or another training's, has other bytes.
std::function<void(const fs::path&)> bundle_named(const std::string& tensor) {
  return [=](const fs::path& prefix) {
    formats::write_bundle(prefix, {{.name = tensor, .fill = [](std::span<std::byte> /*bytes*/) {}}});
  };
}

void add_checkpoints(const fs::path& path, Retention retention, const std::vector<int64_t>& steps,
                     bool sound = true) {
  TrainFolder folder(path, retention);
  for (const int64_t step : steps) {
    folder.add(step, sound, bundle_named("own"));
    folder.delete_surplus();
  }
}

formats::CheckpointList list_in(const fs::path& folder) {
  return formats::parse_checkpoint_list(read_file_if_present(folder / "checkpoint").value());
}

void edit_list(const fs::path& folder, const std::function<void(formats::CheckpointList&)>& edit) {
  formats::CheckpointList list = list_in(folder);
  edit(list);
  write_file(folder / "checkpoint", formats::format_checkpoint_list(list));
}

TEST(TrainFolder, KeepsTheNewestAcrossRuns) {
  const TemporaryFolder temporary;
  const fs::path path = temporary.path() / "new/folder";
  EXPECT_EQ(find_checkpoint(path), std::nullopt);
  for (int64_t step = 0; step < 20; step += 2) {
    add_checkpoints(path, {3}, {step, step + 1});
  }
  fs::rename(path, temporary.path() / "moved");
  add_checkpoints(temporary.path() / "moved", {3}, {20});
  EXPECT_THAT(steps_in(temporary.path() / "moved"), ElementsAre(18, 19, 20));
  EXPECT_THAT(list_in(temporary.path() / "moved").kept,
              ElementsAre("model.ckpt-18", "model.ckpt-19", "model.ckpt-20"));
}

TEST(TrainFolder, DeletesWhatALargerLimitKeptOnlyIfAsked) {
  for (const int64_t earlier : {0, 3}) {
    const TemporaryFolder temporary;
    add_checkpoints(temporary.path(), {earlier}, {1, 2, 3});
    add_checkpoints(temporary.path(), {2}, {4, 5, 6});
    add_checkpoints(temporary.path(), {2}, {7});
    EXPECT_THAT(steps_in(temporary.path()), ElementsAre(1, 2, 3, 6, 7));
    add_checkpoints(temporary.path(), {.most_kept = 2, .asked = true}, {8});
    EXPECT_THAT(steps_in(temporary.path()), ElementsAre(7, 8));
  }
}

TEST(TrainFolder, NeverDeletesWhatWasCopiedInOrUnlisted) {
  const TemporaryFolder temporary;
  const fs::path& path = temporary.path();
  bundle_named("copied")(path / "model.ckpt-1");
  temporary.write("checkpoint", formats::format_checkpoint_list({"model.ckpt-1", {"model.ckpt-1"}}));
  add_checkpoints(path, {5}, {2, 3, 4, 5});
  bundle_named("copied")(path / "model.ckpt-2");
  edit_list(path, [](formats::CheckpointList& list) { std::erase(list.kept, "model.ckpt-3"); });
  add_checkpoints(path, {.most_kept = 1, .asked = true}, {6, 7});
  EXPECT_THAT(steps_in(path), ElementsAre(1, 2, 3, 7));
}

TEST(TrainFolder, GoingBackOrStartingAfreshOverwritesNothing) {
  for (const bool has_list : {true, false}) {
    const TemporaryFolder temporary;
    const fs::path& path = temporary.path();
    add_checkpoints(path, {3}, {1, 2, 3});
    edit_list(path, [](formats::CheckpointList& list) { list.newest = "model.ckpt-1"; });
    if (!has_list) {
      fs::remove(path / "checkpoint");
    }
    EXPECT_EQ(TrainFolder(path, {3}).add(2, true, bundle_named("again")), path / "model-2.ckpt-2");
    EXPECT_EQ(find_checkpoint(path), path / "model-2.ckpt-2");
    add_checkpoints(path, {.most_kept = 1, .asked = true}, {3, 4, 5});
    EXPECT_THAT(steps_in(path), ElementsAre(1, 2, 3, 5));
    EXPECT_TRUE(formats::BundleReader(path / "model.ckpt-2").contains("own"));
    EXPECT_FALSE(formats::has_bundle_files(path / "model-2.ckpt-2"));
  }
}

TEST(TrainFolder, UnsoundCheckpointsReplaceOnlyEachOther) {
  const TemporaryFolder temporary;
  add_checkpoints(temporary.path(), {2}, {1, 2});
  add_checkpoints(temporary.path(), {2}, {3, 4, 5}, /*sound=*/false);
  add_checkpoints(temporary.path(), {2}, {6}, /*sound=*/false);
  EXPECT_THAT(steps_in(temporary.path()), ElementsAre(1, 2, 5, 6));
  add_checkpoints(temporary.path(), {2}, {7, 8});
  EXPECT_THAT(steps_in(temporary.path()), ElementsAre(7, 8));
}

TEST(TrainFolder, TheListStaysShortWhenAllAreKept) {
  const TemporaryFolder temporary;
  const fs::path& path = temporary.path();
  add_checkpoints(path, {0}, {1, 2});
  edit_list(path, [&](formats::CheckpointList& list) {
    for (int64_t step = 3; step <= TrainFolder::kMostListed; ++step) {
      list.newest = list.kept.emplace_back("model.ckpt-" + std::to_string(step));
      fs::create_hard_link(path / "model.ckpt-1.index", formats::bundle_index_path(path / list.newest));
    }
  });
  add_checkpoints(path, {0}, {2000, 2001});
  EXPECT_EQ(std::ssize(list_in(path).kept), TrainFolder::kMostListed);
  EXPECT_EQ(list_in(path).kept.front(), "model.ckpt-3");
  EXPECT_TRUE(formats::has_bundle_files(path / "model.ckpt-1"));
  add_checkpoints(path, {.most_kept = 1, .asked = true}, {2002});
  EXPECT_FALSE(formats::has_bundle_files(path / "model.ckpt-1"));
}

TEST(TrainFolder, KeepsTheLastCheckpointWhenAWriteFails) {
  const TemporaryFolder temporary;
  TrainFolder folder(temporary.path(), {1});
  folder.add(1, true, write_empty_bundle);
  EXPECT_THROW(folder.add(2, true, [](const fs::path&) { throw RunError("full"); }), RunError);
  folder.delete_surplus();
  EXPECT_EQ(find_checkpoint(temporary.path()), temporary.path() / "model.ckpt-1");
  folder.add(3, true, write_empty_bundle);
  folder.delete_surplus();
  EXPECT_THAT(steps_in(temporary.path()), ElementsAre(3));
}

TEST(TrainFolder, FinishesADeletionThatAKillCutShort) {
  const TemporaryFolder temporary;
  add_checkpoints(temporary.path(), {3}, {1, 2, 3});
  fs::remove(temporary.path() / "model.ckpt-2.index");
  add_checkpoints(temporary.path(), {3}, {4});
  EXPECT_THAT(steps_in(temporary.path()), ElementsAre(1, 3, 4));
  EXPECT_THAT(list_in(temporary.path()).kept, ElementsAre("model.ckpt-1", "model.ckpt-3", "model.ckpt-4"));
}

TEST(TrainFolder, DeletesNothingOutsideItself) {
  const TemporaryFolder other;
  const TemporaryFolder own;
  add_checkpoints(other.path(), {1}, {5});
  const std::string recorded = "\"" + (other.path() / "model.ckpt-5").string() + "\"\n";
  own.write("checkpoint", "model_checkpoint_path: " + recorded + "all_model_checkpoint_paths: " + recorded);
  EXPECT_EQ(find_checkpoint(own.path()), other.path() / "model.ckpt-5");
  add_checkpoints(own.path(), {1}, {6});
  EXPECT_THAT(steps_in(other.path()), ElementsAre(5));
}

TEST(TrainFolder, ServesOneRunAtATime) {
  const TemporaryFolder temporary;
  const TrainFolder first(temporary.path(), {1});
  EXPECT_THAT([&] { const TrainFolder second(temporary.path(), {1}); }, formats::fails_saying("another run"));
}

TEST(FindCheckpoint, TakesAPrefixAFileOrAMovedFolder) {
  const TemporaryFolder temporary;
  const fs::path prefix = temporary.path() / "model.ckpt-7";
  write_empty_bundle(prefix);
  EXPECT_EQ(find_checkpoint(prefix), prefix);
  EXPECT_EQ(find_checkpoint(formats::bundle_index_path(prefix)), prefix);
  EXPECT_EQ(find_checkpoint(temporary.path() / "model.ckpt-8"), std::nullopt);
  EXPECT_THAT([&] { const TrainFolder folder(prefix, {1}); }, formats::fails_saying("names one checkpoint"));

  temporary.write("checkpoint", "model_checkpoint_path: \"/old/place/model.ckpt-7\"");
  EXPECT_EQ(find_checkpoint(temporary.path()), prefix);
  formats::remove_bundle(prefix);
  EXPECT_THAT([&] { find_checkpoint(temporary.path()); },
              formats::fails_saying("model.ckpt-7.index", "missing"));
  temporary.write("checkpoint", "");
  EXPECT_THAT([&] { find_checkpoint(temporary.path()); },
              formats::fails_saying("checkpoint'", "model_checkpoint_path"));
}

TEST(FindCheckpoint, RefusesTheSingleFileFormatByItsName) {
  const TemporaryFolder temporary;
  const fs::path& path = temporary.path();
  const std::string table = formats::serialize_sorted_table({{"", "slices"}});
  temporary.write("slim/net.ckpt", table);
  temporary.write("listed/model.ckpt-5", table);
  temporary.write("listed/checkpoint", "model_checkpoint_path: \"/gone/model.ckpt-5\"");
  temporary.write("shards/model.ckpt-5-00000-of-00002", table);
  temporary.write("shards/checkpoint", "model_checkpoint_path: \"model.ckpt-5-????\?-of-00002\"");
  for (const char* name : {"slim/net.ckpt", "slim", "listed", "listed/model.ckpt-5", "shards"}) {
    EXPECT_THAT([&] { find_checkpoint(path / name); }, formats::fails_saying("V1")) << name;
  }
  EXPECT_THAT([&] { weights_file_record(path / "slim/net.ckpt"); }, formats::fails_saying("V1"));
  write_empty_bundle(path / "model.ckpt-1");
  EXPECT_EQ(find_checkpoint(path), std::nullopt);
}

}  // namespace
}  // namespace cnnbench::training
