#include "training/train_folder.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <sstream>
#include <utility>
#include "base/error.h"
#include "base/files.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/checkpoint_list.h"
#include "formats/input_file.h"
#include "formats/tensor_bundle.h"

namespace cnnbench::training {
namespace {

namespace fs = std::filesystem;

constexpr const char* kListName = "checkpoint";
constexpr const char* kNameStart = "model.ckpt-";
constexpr int64_t kMaxListBytes = int64_t{16} << 20;

bool is_bundle(const fs::path& prefix) {
  std::error_code ignored;
  return fs::exists(formats::bundle_index_path(prefix), ignored);
}

std::optional<formats::CheckpointList> read_list(const fs::path& folder) {
  const fs::path path = folder / kListName;
  if (std::error_code ignored; fs::status(path, ignored).type() == fs::file_type::not_found) {
    return std::nullopt;
  }
  const formats::InputFile file(path);
  try {
    if (file.size() > kMaxListBytes) {
      throw formats::FormatError(
          formatted("its {} bytes are over the limit of {}", file.size(), format_bytes(kMaxListBytes)));
    }
    std::string text(file.size(), '\0');
    file.read(0, std::as_writable_bytes(std::span(text)));
    return formats::parse_checkpoint_list(text);
  } catch (const formats::FormatError& error) {
    throw RunError(formatted(
        "cannot read '{}': {}. Make it name a checkpoint, with a line such as: model_checkpoint_path: "
        "\"model.ckpt-110\"",
        path.string(), error.what()));
  }
}

// Also of a path that was recorded on Windows.
std::string file_name_in(const std::string& recorded) {
  return recorded.substr(recorded.find_last_of("/\\") + 1);
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    files.push_back(file->path());
  }
  return files;
}

// TF-Slim's checkpoints come as a single file, with no list.
void refuse_unlisted_v1_checkpoints(const fs::path& folder) {
  for (const fs::path& file : files_in(folder)) {
    const std::string name = file.filename();
    if (name.find(".ckpt") != std::string::npos && name.find(".data-") == std::string::npos) {
      formats::refuse_v1_checkpoint(file);
    }
  }
}

// tf_cnn_benchmarks evaluates a prefix only if it ends in "ckpt-" and the step.
std::string unused_name(const fs::path& folder, int64_t global_step) {
  std::string name = kNameStart + std::to_string(global_step);
  for (int64_t attempt = 2; formats::has_bundle_files(folder / name); ++attempt) {
    name = formatted("model-{}.ckpt-{}", attempt, global_step);
  }
  return name;
}

constexpr const char* kSavesFileName = ".saved_checkpoints";

// The index has every tensor's checksum, so it stands for the whole bundle. Empty if there is none.
std::string bundle_fingerprint(const std::filesystem::path& prefix) {
  const std::optional<std::string> index = read_file_if_present(formats::bundle_index_path(prefix));
  return index ? formatted("{:016x}", Random(0).fork(*index).bits()) : "";
}

}  // namespace

std::optional<fs::path> find_checkpoint(const fs::path& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    for (const fs::path& prefix : {path, fs::path(path).replace_extension()}) {
      // The "extension" of a prefix whose checkpoint is gone is ".ckpt-110".
      if (is_bundle(prefix) && (prefix == path || fs::exists(path, ignored))) {
        return prefix;
      }
    }
    formats::refuse_v1_checkpoint(path);
    return std::nullopt;
  }
  const std::optional<formats::CheckpointList> list = read_list(path);
  if (!list) {
    refuse_unlisted_v1_checkpoints(path);
    return std::nullopt;
  }
  // A folder that has moved still records where it was.
  for (const fs::path& prefix : {path / list->newest, path / file_name_in(list->newest)}) {
    if (is_bundle(prefix)) {
      return prefix;
    }
    formats::refuse_v1_checkpoint(prefix);
  }
  throw RunError(formatted(
      "'{}' names the checkpoint '{}', but '{}' is missing. Put it back, name another checkpoint there, or "
      "delete that list to start afresh.",
      (path / kListName).string(), list->newest,
      formats::bundle_index_path(path / file_name_in(list->newest)).string()));
}

std::optional<fs::path> find_unlisted_checkpoint(const fs::path& folder) {
  if (read_list(folder)) {
    return std::nullopt;
  }
  std::optional<fs::path> furthest;
  for (const fs::path& file : files_in(folder)) {
    const fs::path prefix = folder / file.stem();
    if (is_bundle(prefix) && (!furthest || step_in_name(prefix) > step_in_name(*furthest))) {
      furthest = prefix;
    }
  }
  return furthest;
}

std::optional<int64_t> step_in_name(const fs::path& prefix) {
  const std::string name = prefix.filename();
  const size_t dash = name.rfind('-');
  const char* end = name.data() + name.size();
  int64_t step = 0;
  const std::from_chars_result parsed = std::from_chars(name.data() + (dash + 1), end, step);
  const bool found = dash != std::string::npos && parsed.ec == std::errc() && parsed.ptr == end;
  return found ? std::optional(step) : std::nullopt;
}

TrainFolder::TrainFolder(fs::path folder, Retention retention) : folder_(std::move(folder)) {
  // The prefix of one that has been deleted must not become a new folder, and a fresh start.
  const bool named_like_one = folder_.filename().string().starts_with(kNameStart) && step_in_name(folder_);
  if (std::error_code ignored;
      !fs::is_directory(folder_, ignored) && (named_like_one || find_checkpoint(folder_))) {
    throw RunError(formatted(
        "--train_dir='{}' names one checkpoint, but training needs a folder. Give the folder, whose "
        "'checkpoint' file says where to go on from.",
        folder_.string()));
  }
  create_folder(folder_, "train_dir");
  require_writable(folder_ / kListName);
  const formats::CheckpointList list = read_list(folder_).value_or(formats::CheckpointList{});
  std::set<std::string> names;
  for (const std::string& recorded : list.kept) {
    const std::string name = file_name_in(recorded);
    if (names.insert(name).second && is_bundle(folder_ / name)) {
      listed_.push_back(name);
    }
  }
  // Whoever names another checkpoint than the last starts a new branch, which replaces none of the old one.
  const bool branches = list.kept.empty() || list.newest != list.kept.back();
  const bool lists_all = std::ssize(list.kept) < kMostListed;
  rotation_.emplace(folder_, retention, [&](const std::string& name) {
    return branches || (!names.contains(name) && (lists_all || !is_bundle(folder_ / name)));
  });
  spared_ = std::max<int64_t>(std::ssize(listed_) - rotation_->size(), 0);

  // Some network file systems have no locks, which is no reason to refuse them.
  if (lock_.emplace(folder_).busy()) {
    throw RunError(
        formatted("another run is writing checkpoints to '{}'. Stop it, or give another --train_dir.",
                  folder_.string()));
  }
}

fs::path TrainFolder::add(int64_t global_step, bool sound,
                          const std::function<void(const fs::path& prefix)>& write) {
  const std::string name = unused_name(folder_, global_step);
  write(folder_ / name);
  std::deque<std::string> names = listed_;
  std::erase(names, name);
  names.push_back(name);
  try {
    rotation_->add(name, sound);
    write_list(std::move(names));
  } catch (const RunError&) {
    formats::remove_bundle(folder_ / name);  // or it would take up room for ever
    throw;
  }
  return folder_ / name;
}

// They stay listed until they are gone, so that after a kill the next run finishes the job.
void TrainFolder::delete_surplus() {
  const std::vector<std::string> deleted = rotation_->delete_surplus();
  const std::set<std::string> gone(deleted.begin(), deleted.end());
  std::deque<std::string> names = listed_;
  if (std::erase_if(names, [&](const std::string& name) { return gone.contains(name); }) > 0 &&
      !names.empty()) {
    write_list(std::move(names));
  }
}

// Syncing the folder keeps the list in order with the files around it, should the power fail.
void TrainFolder::write_list(std::deque<std::string> names) {
  names.erase(names.begin(), names.end() - std::min(std::ssize(names), kMostListed));
  fsync(lock_->descriptor());
  write_file(folder_ / kListName,
             formats::format_checkpoint_list({.newest = names.back(), .kept = {names.begin(), names.end()}}));
  fsync(lock_->descriptor());
  listed_ = std::move(names);
}

std::string Rotation::Save::line() const {
  return formatted("{} {} {} {}\n", name, fingerprint, most_kept, sound ? "sound" : "unsound");
}

Rotation::Rotation(const std::filesystem::path& folder, Retention retention,
                   const std::function<bool(const std::string& name)>& is_released)
    : folder_(folder), most_kept_(retention.most_kept) {
  for (Save& save : read_saves()) {
    if (is_released(save.name)) {
      continue;
    }
    if (retention.asked || (save.most_kept > 0 && save.most_kept <= most_kept_)) {
      rotating_.push_back(std::move(save));
    } else {
      kept_.push_back(std::move(save));
    }
  }
}

// A damaged line is passed over, which can only keep a checkpoint from being deleted.
std::vector<Rotation::Save> Rotation::read_saves() const {
  std::vector<Save> saves;
  std::map<std::string, size_t> last_of_name;
  std::istringstream lines(read_file_if_present(folder_ / kSavesFileName).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    Save save;
    std::string state;
    if (std::istringstream words(line); words >> save.name >> save.fingerprint >> save.most_kept >> state &&
                                        save.name.find('/') == std::string::npos) {
      save.sound = state != "unsound";
      if (const auto earlier = last_of_name.find(save.name); earlier != last_of_name.end()) {
        saves[earlier->second].name.clear();
      }
      last_of_name[save.name] = saves.size();
      saves.push_back(std::move(save));
    }
  }
  std::erase_if(saves, [](const Save& save) { return save.name.empty(); });
  return saves;
}

void Rotation::add(const std::string& name, bool sound) {
  if (!rotating_.empty() && rotating_.back().name == name) {  // that save failed
    rotating_.pop_back();
  }
  rotating_.push_back({.name = name,
                       .fingerprint = bundle_fingerprint(folder_ / name),
                       .most_kept = most_kept_,
                       .sound = sound});
  try {
    append(rotating_.back());
  } catch (const RunError&) {
    rotating_.pop_back();
    throw;
  }
}

void Rotation::mark_newest_unsound() {
  if (!rotating_.empty() && std::exchange(rotating_.back().sound, false)) {
    append(rotating_.back());
  }
}

// Rewriting the file at every save would take quadratic time when all checkpoints are kept.
void Rotation::append(const Save& save) {
  if (lines_ == 0 || lines_ > 2 * (std::ssize(kept_) + size())) {
    rewrite();
  } else {
    LogFile(folder_ / kSavesFileName).append(save.line());
    ++lines_;
  }
}

void Rotation::rewrite() {
  std::string text;
  for (const Save& save : kept_) {
    text += save.line();
  }
  for (const Save& save : rotating_) {
    text += save.line();
  }
  write_file(folder_ / kSavesFileName, text);
  lines_ = std::ssize(kept_) + size();
}

std::vector<std::string> Rotation::delete_surplus() {
  std::vector<std::string> deleted;
  if (most_kept_ == 0 || size() <= most_kept_) {
    return deleted;
  }
  std::deque<Save> left;
  int64_t sound_left = 0;
  for (Save& save : rotating_ | std::views::reverse) {
    const std::filesystem::path prefix = folder_ / save.name;
    const bool has_room = (save.sound ? sound_left : std::ssize(left)) < most_kept_;
    if (std::error_code ignored;
        has_room && std::filesystem::exists(formats::bundle_index_path(prefix), ignored)) {
      sound_left += save.sound ? 1 : 0;
      left.push_front(std::move(save));
    } else if (const std::string now = bundle_fingerprint(prefix); now.empty() || now == save.fingerprint) {
      formats::remove_bundle(prefix);  // without an index, it is what a kill has left of an earlier deletion
      deleted.push_back(std::move(save.name));
    }
  }
  rotating_ = std::move(left);
  return deleted;
}

}  // namespace cnnbench::training
