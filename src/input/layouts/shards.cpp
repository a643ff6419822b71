#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <utility>

#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOf = "-of-";
constexpr std::string_view kDigits = "0123456789";

bool is_sidecar(const fs::path& file) {
  constexpr std::array kSuffixes = {".crc", ".idx",  ".index", ".json", ".md5",  ".sha1",       ".sha256",
                                    ".txt", ".part", ".tmp",   ".log",  ".lock", ".crdownload", ".aria2"};
  return std::ranges::count(kSuffixes, file.extension().string()) > 0;
}

bool is_numbered(std::string_view name) {
  const size_t of = name.find(kOf);
  return of != std::string_view::npos && name.find_first_of(kDigits, of) == of + kOf.size();
}

// The name up to the number of shards: copies of a shard share it.
std::string shard_name(const DataFile& file) {
  return file.name.substr(0, file.name.find_first_not_of(kDigits, file.name.find(kOf) + kOf.size()));
}

// Sorts the files, and keeps one for each shard: the plain one, if it has a compressed copy or a backup.
void drop_copies(std::vector<DataFile>& files) {
  std::ranges::sort(files, {}, [](const DataFile& file) {
    std::string shard = shard_name(file);
    const std::string suffix = file.name.substr(shard.size());
    const bool plain = suffix.empty() || suffix == ".tfrecord" || suffix == ".tfrecords";
    return std::tuple(std::move(shard), !plain, suffix);
  });
  const auto copies = std::ranges::unique(files, {}, shard_name);
  files.erase(copies.begin(), copies.end());
}

std::optional<DataFiles> shards_in(const fs::path& folder, Split split) {
  const std::vector<FolderEntry> entries = list_folder(folder);
  for (const std::string_view spelling : spellings_of(split)) {
    const std::string prefix = std::string(spelling) + "-";
    DataFiles shards{.layout = Layout::kShards, .folder = folder};
    for (const FolderEntry& entry : entries) {
      if (entry.name.starts_with(prefix) && is_numbered(entry.name) && !is_sidecar(entry.name)) {
        shards.files.push_back({.name = entry.name});
      }
    }
    if (!shards.files.empty()) {
      drop_copies(shards.files);
      return shards;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<DataFiles> find_shards(const fs::path& data_dir, Split split) {
  if (std::optional<DataFiles> shards = shards_in(data_dir, split)) {
    return shards;
  }
  const std::optional<fs::path> subfolder = find_split_folder(data_dir, split);
  return subfolder ? shards_in(*subfolder, split) : std::nullopt;
}

}  // namespace cnnbench
