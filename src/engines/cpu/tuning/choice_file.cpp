#include "engines/cpu/tuning/choice_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/text.h"

namespace cnnbench::cpu {
namespace {

// A writer's turn at a file. The lock is a folder, since mkdir is atomic on every shared file system, where
// flock may be missing, or hold for one host only. A writer that gets no turn goes on without: the file is
// still replaced whole, and at worst somebody measures a layer again.
class WritersTurn {
 public:
  explicit WritersTurn(std::filesystem::path lock) : lock_(std::move(lock)) {
    // A lock's age is how long we have seen it, as the clocks of hosts differ, and a pid means nothing on
    // another host.
    constexpr double kAbandonedSeconds = 3;
    constexpr double kMostWaitSeconds = 30;
    std::optional<Holder> seen;
    Stopwatch since_seen;
    for (const Stopwatch waited; waited.seconds() < kMostWaitSeconds;) {
      held_ = mkdir(lock_.c_str(), 0777) == 0;
      if (held_ || errno != EEXIST) {
        return;
      }
      if (const std::optional<Holder> now = holder(); !now || now != seen) {
        seen = now;
        since_seen = {};
      } else if (since_seen.seconds() > kAbandonedSeconds && rmdir(lock_.c_str()) != 0 && errno != ENOENT) {
        return;
      }
      // Ever longer, so that a thousand nodes do not swamp the file server.
      std::this_thread::sleep_for(std::chrono::duration<double>(0.01 + waited.seconds() / 20));
    }
  }
  ~WritersTurn() {
    if (held_) {
      rmdir(lock_.c_str());
    }
  }
  WritersTurn(const WritersTurn&) = delete;
  WritersTurn& operator=(const WritersTurn&) = delete;

 private:
  using Holder = std::tuple<ino_t, time_t, long>;

  std::optional<Holder> holder() const {
    struct stat facts{};
    if (lstat(lock_.c_str(), &facts) != 0) {
      return std::nullopt;
    }
    return Holder(facts.st_ino, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec);
  }

  std::filesystem::path lock_;
  bool held_ = false;
};

bool is_printable(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

Choices read_choices(const std::filesystem::path& file) {
  constexpr uintmax_t kLargestFile = 16 << 20;
  Choices choices;
  if (std::error_code error; std::filesystem::file_size(file, error) > kLargestFile || error) {
    return choices;
  }
  std::vector<std::string> lines = split(read_file_if_present(file).value_or(""), '\n');
  // On NFS a read ends early if another host replaces the file, and half a name may be another kernel's.
  lines.pop_back();
  for (const std::string& line : lines) {
    if (const std::vector<std::string> fields = split(line, '\t');
        fields.size() == 2 && is_printable(fields[0]) && is_printable(trim(fields[1]))) {
      choices[fields[0]] = trim(fields[1]);
    }
  }
  return choices;
}

void add_choices(const std::filesystem::path& file, const Choices& choices) {
  // The nodes of a job all finish at once, and most of them have nothing new.
  if (std::ranges::includes(read_choices(file), choices)) {
    return;
  }
  std::error_code ignored;  // writing then fails, and says why
  std::filesystem::create_directories(file.parent_path(), ignored);
  const WritersTurn turn(file.string() + ".lock");
  const Choices stored = read_choices(file);
  Choices all = choices;
  all.insert(stored.begin(), stored.end());
  if (all == stored) {
    return;
  }
  std::string text;
  for (const auto& [layer, algorithm] : all) {
    text += formatted("{}\t{}\n", layer, algorithm);
  }
  write_file(file, text);
}

}  // namespace cnnbench::cpu
