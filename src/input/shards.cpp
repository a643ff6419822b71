#include "input/shards.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "formats/input_file.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_matches(const fs::path& folder, std::string_view split) {
  const std::string prefix = formatted("{}-", split);
  std::vector<fs::path> matches;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with(prefix) && name.find("-of-", prefix.size()) != std::string::npos) {
      matches.push_back(entry->path());
    }
  }
  if (error) {
    throw RunError(formatted("cannot list '{}': {}. Set --data_dir to a readable folder of {}-*-of-* files.",
                             folder.string(), error.message(), split));
  }
  return matches;
}

bool is_sidecar(const fs::path& file) {
  constexpr std::array kSuffixes = {".crc", ".idx", ".index", ".json", ".md5", ".sha1", ".sha256", ".txt"};
  return std::ranges::count(kSuffixes, file.extension().string()) > 0;
}

// The name without its suffixes: copies of a shard share it.
std::string shard_name(const fs::path& file) {
  const std::string name = file.filename().string();
  return name.substr(0, name.find('.', name.find("-of-")));
}

// Sorts the files, and keeps one for each shard: the plain one, if it has a compressed copy or a backup.
void drop_copies(std::vector<fs::path>& files) {
  std::ranges::sort(files, {}, [](const fs::path& file) {
    const bool plain = !file.has_extension() || file.extension().string().starts_with(".tfrec");
    return std::tuple(shard_name(file), !plain, file);
  });
  const auto copies = std::ranges::unique(files, {}, shard_name);
  files.erase(copies.begin(), copies.end());
}

// Opening every shard would be slow on a network mount, so only a doubtful one is opened, for its error.
int64_t readable_bytes(const fs::path& file) {
  std::error_code error;
  const auto bytes = static_cast<int64_t>(fs::file_size(file, error));
  return error || access(file.c_str(), R_OK) != 0 ? InputFile(file).size() : bytes;
}

class InterleavedShards : public RecordStream {
 public:
  InterleavedShards(std::vector<fs::path> files, int cycle_length, const Random& random)
      : files_(std::move(files)), cycle_length_(cycle_length), random_(random) {
    start_epoch();
  }

  std::optional<Record> next() override {
    while (unopened_ < files_.size() || !rotation_.empty()) {
      std::unique_ptr<TfRecordReader> reader = take_turn();
      if (std::optional<Record> record = reader->next()) {
        rotation_.push_back(std::move(reader));
        epoch_is_empty_ = false;
        return record;
      }
    }
    if (epoch_is_empty_) {
      throw RunError(
          formatted("the shards in '{}' hold no records: all {} are empty. Copy or convert them again.",
                    files_.front().parent_path().string(), files_.size()));
    }
    start_epoch();
    return std::nullopt;
  }

 private:
  void start_epoch() {
    // Not std::shuffle, whose order differs between standard libraries.
    for (int64_t count = std::ssize(files_); count > 1; --count) {
      std::swap(files_[count - 1], files_[random_.below(count)]);
    }
    unopened_ = 0;
    epoch_is_empty_ = true;
  }

  std::unique_ptr<TfRecordReader> take_turn() {
    if (std::ssize(rotation_) < cycle_length_ && unopened_ < files_.size()) {
      return std::make_unique<TfRecordReader>(files_[unopened_++]);
    }
    std::unique_ptr<TfRecordReader> reader = std::move(rotation_.front());
    rotation_.pop_front();
    return reader;
  }

  std::vector<fs::path> files_;
  int cycle_length_;
  Random random_;
  size_t unopened_ = 0;  // the index of the first file that this epoch has not opened
  std::deque<std::unique_ptr<TfRecordReader>> rotation_;
  bool epoch_is_empty_ = true;
};

}  // namespace

Shards find_shards(const fs::path& folder, std::string_view split) {
  Shards shards{.files = list_matches(folder, split)};
  std::erase_if(shards.files, is_sidecar);
  if (shards.files.empty()) {
    throw RunError(formatted(
        "'{}' holds no files named {}-*-of-*. Set --data_dir to the folder that holds the TFRecord shards "
        "themselves.",
        folder.string(), split));
  }
  drop_copies(shards.files);
  for (const fs::path& file : shards.files) {
    shards.bytes += readable_bytes(file);
  }
  return shards;
}

std::unique_ptr<RecordStream> interleave_shards(Shards shards, int cycle_length, const Random& random) {
  return std::make_unique<InterleavedShards>(std::move(shards.files), cycle_length, random);
}

}  // namespace cnnbench
