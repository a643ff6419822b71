#include "training/rotation.h"

#include <map>
#include <ranges>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log_file.h"
#include "base/random.h"
#include "formats/tensor_bundle.h"

namespace cnnbench {
namespace {

constexpr const char* kSavesFileName = ".saved_checkpoints";

// The index has every tensor's checksum, so it stands for the whole bundle. Empty if there is none.
std::string bundle_fingerprint(const std::filesystem::path& prefix) {
  const std::optional<std::string> index = read_file_if_present(bundle_index_path(prefix));
  return index ? formatted("{:016x}", Random(0).fork(*index).bits()) : "";
}

}  // namespace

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
    if (std::error_code ignored; has_room && std::filesystem::exists(bundle_index_path(prefix), ignored)) {
      sound_left += save.sound ? 1 : 0;
      left.push_front(std::move(save));
    } else if (const std::string now = bundle_fingerprint(prefix); now.empty() || now == save.fingerprint) {
      remove_bundle(prefix);  // without an index, it is what a kill has left of an earlier deletion
      deleted.push_back(std::move(save.name));
    }
  }
  rotating_ = std::move(left);
  return deleted;
}

}  // namespace cnnbench
