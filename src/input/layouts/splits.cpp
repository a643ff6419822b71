#include "input/layouts/splits.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "input/layouts/layouts.h"
#include "input/layouts/listing.h"

namespace cnnbench::input {
namespace {

namespace fs = std::filesystem;

struct SplitWord {
  std::string_view word;
  SplitRole role;
  bool everyday = false;
};

// The more usual word for a role comes first.
constexpr SplitWord kSplitWords[] = {
    {"train", SplitRole::kTraining, true},   {"training", SplitRole::kTraining, true},
    {"trainval", SplitRole::kTraining},      {"trn", SplitRole::kTraining},
    {"validation", SplitRole::kValidation},  {"val", SplitRole::kValidation},
    {"valid", SplitRole::kValidation, true}, {"validate", SplitRole::kValidation},
    {"validating", SplitRole::kValidation},  {"dev", SplitRole::kValidation, true},
    {"eval", SplitRole::kValidation},        {"evaluation", SplitRole::kValidation},
    {"holdout", SplitRole::kValidation},     {"test", SplitRole::kTest},
    {"testing", SplitRole::kTest},           {"tst", SplitRole::kTest}};

bool is_filler(std::string_view word) {
  constexpr std::array<std::string_view, 20> kFillers = {
      "set",    "sets", "data",  "dataset", "image",  "images",   "img", "imgs",     "pics",      "photos",
      "folder", "dir",  "files", "split",   "ilsvrc", "imagenet", "seg", "tfrecord", "tfrecords", "s"};
  return word.empty() || whole_number(word) || std::ranges::count(kFillers, word) > 0;
}

// In lower case. "ILSVRC2012_imgTrain" has four.
std::vector<std::string> words_of_name(std::string_view name) {
  std::string spaced;
  unsigned char before = ' ';
  for (const unsigned char c : name) {
    if ((std::isdigit(c) != 0) != (std::isdigit(before) != 0) ||
        (std::isupper(c) != 0 && std::islower(before) != 0)) {
      spaced += ' ';
    }
    spaced += std::isalnum(c) != 0 || c > 127 ? static_cast<char>(c) : ' ';
    before = c;
  }
  std::vector<std::string> words = split(lower_case(spaced), ' ');
  std::erase(words, "");
  return words;
}

bool are_pair(const SplitName& one, const SplitName& other) {
  return one.role != other.role && ((one.plain && other.plain) || one.rest == other.rest);
}

bool is_record_file(std::string_view name) { return is_shard_name(name) || is_cifar_batch_name(name); }

// A folder that cannot be read might, and gives its error when it is listed.
bool holds_data(const fs::path& folder) {
  return access(folder.c_str(), R_OK | X_OK) != 0 || find_file_below(folder, [](const fs::path& file) {
           return is_record_file(file.filename().string()) || is_image(file);
         });
}

// Enough of them to tell none, one and several apart.
constexpr size_t kEnoughFolders = 3;

std::vector<std::string> first_with_data(const fs::path& folder, const std::vector<std::string>& names) {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    if (found.size() < kEnoughFolders && holds_data(folder / name)) {
      found.push_back(name);
    }
  }
  return found;
}

bool holds_record_files(const fs::path& folder) {
  return std::ranges::count(list_folder(folder, is_record_file), false, &FolderEntry::is_folder) > 0;
}

// The first subfolders with data, unless the folder has more images of its own than subfolders.
std::vector<std::string> branches_of(const fs::path& folder) {
  const std::vector<std::string> subfolders = subfolders_of(folder);
  if (subfolders.empty()) {
    return {};
  }
  size_t images = 0;
  for (const FolderEntry& entry : list_folder(folder)) {
    if (!entry.is_folder && is_image(folder / entry.name) && ++images > subfolders.size()) {
      return {};
    }
  }
  return first_with_data(folder, subfolders);
}

bool holds_classes(const fs::path& folder) {
  return holds_record_files(folder) || branches_of(unwrap_split(folder)).size() > 1;
}

// For a name that may be a class's, beside folders that are no splits.
bool is_split_among(const fs::path& folder, const std::vector<std::string>& others) {
  if (!holds_classes(folder)) {
    return false;
  }
  if (others.size() < 2 || holds_record_files(folder)) {
    return true;
  }
  const std::vector<std::string> own = subfolders_of(folder);
  const auto has_other_subfolders = [&](const std::string& other) {
    const std::vector<std::string> theirs = subfolders_of(folder.parent_path() / other);
    return !theirs.empty() && std::ranges::find_first_of(theirs, own) == theirs.end();
  };
  if (std::ranges::all_of(others, has_other_subfolders)) {
    return false;
  }
  throw RunError(
      formatted("'{}' may be a split with the classes {}, or a class like {}. If it is a split, give that "
                "path. If it is "
                "a class, move its images out of their subfolders.",
                folder.string(), some_of(own), join(others, ", ")));
}

}  // namespace

std::optional<SplitName> parse_split_name(std::string_view name) {
  std::vector<std::string> words = words_of_name(name);
  // The last such word counts, since a data set's own name comes first.
  for (auto word = words.end(); word != words.begin();) {
    --word;
    const auto* known = std::ranges::find_if(kSplitWords, [&](const SplitWord& each) {
      return word->starts_with(each.word) && is_filler(word->substr(each.word.size()));  // as in "trainset"
    });
    if (known != std::end(kSplitWords)) {
      const bool bare = words.size() == 1 && name == known->word;
      words.erase(word);
      const bool plain = std::ranges::all_of(words, is_filler);
      const int distance = bare ? 0 : (words.empty() ? 1 : (plain ? 2 : 3));
      return SplitName{.role = known->role,
                       .rank = static_cast<int>(distance * std::ssize(kSplitWords) + (known - kSplitWords)),
                       .rest = join(words, " "),
                       .plain = plain,
                       .everyday = known->everyday};
    }
  }
  return std::nullopt;
}

bool has_split_pair(std::span<const std::string> names) {
  std::vector<SplitName> parsed;
  for (const std::string& name : names) {
    if (const std::optional<SplitName> one = parse_split_name(name)) {
      if (std::ranges::any_of(parsed, [&](const SplitName& other) { return are_pair(*one, other); })) {
        return true;
      }
      parsed.push_back(*one);
    }
  }
  return false;
}

std::optional<fs::path> SplitLevel::folder_of(SplitRole role, std::vector<std::string>& notes) const {
  std::vector<SplitFolder> rivals = splits;
  std::erase_if(rivals, [&](const SplitFolder& each) { return each.name.role != role; });
  if (rivals.empty()) {
    return std::nullopt;
  }
  std::ranges::stable_sort(rivals, {}, [](const SplitFolder& each) { return each.name.rank; });
  const fs::path& best = rivals.front().path;
  for (const SplitFolder& rival : std::span(rivals).subspan(1)) {
    if (rival.name.rank == rivals.front().name.rank) {
      throw RunError(
          formatted("'{}' and '{}' are named like the same split. Merge them, or give the path of one.",
                    best.string(), rival.path.string()));
    }
    notes.push_back(formatted("'{}' is left out in favour of '{}'.", rival.path.string(), best.string()));
  }
  return best;
}

SplitLevel find_splits(const fs::path& folder) {
  std::vector<SplitFolder> named;
  std::vector<std::string> unnamed;
  for (std::string& name : subfolders_of(folder)) {
    if (const std::optional<SplitName> split_name = parse_split_name(name); !split_name) {
      unnamed.push_back(std::move(name));
    } else if (holds_data(folder / name)) {
      named.push_back({.path = folder / name, .name = *split_name});
    }
  }
  SplitLevel level{.others = first_with_data(folder, unnamed)};
  std::vector<SplitFolder> doubtful;
  for (const SplitFolder& each : named) {
    const auto pairs = [&](const SplitFolder& other) { return are_pair(each.name, other.name); };
    if ((each.name.plain && !each.name.everyday) || std::ranges::any_of(named, pairs)) {
      level.splits.push_back(each);
    } else if (each.name.plain || holds_classes(each.path)) {
      doubtful.push_back(each);
    } else {
      level.others.push_back(each.path.filename().string());
    }
  }
  const bool has_sure_splits = !level.splits.empty();
  std::vector<std::string> classes;
  for (const SplitFolder& each : doubtful) {
    if (has_sure_splits || level.others.empty() || is_split_among(each.path, level.others)) {
      level.splits.push_back(each);
    } else {
      classes.push_back(each.path.filename().string());
    }
  }
  level.others.insert(level.others.end(), classes.begin(), classes.end());
  return level;
}

fs::path find_root(const fs::path& data_dir) {
  fs::path root = data_dir;
  for (int depth = 0; depth < kMaxFolderDepth && !holds_record_files(root); ++depth) {
    const std::vector<std::string> branches = first_with_data(root, subfolders_of(root));
    if (branches.size() != 1) {
      break;
    }
    const fs::path inner = root / branches.front();
    const bool wraps = parse_split_name(branches.front()) && !find_splits(root).splits.empty()
                           ? has_split_pair(subfolders_of(inner))
                           : holds_record_files(inner) || !branches_of(inner).empty();
    if (!wraps) {
      break;
    }
    root = inner;
  }
  return root;
}

fs::path unwrap_split(fs::path folder, std::span<const std::string> classes) {
  const std::optional<SplitName> outer = parse_split_name(folder.filename().string());
  for (int depth = 0; depth < kMaxFolderDepth; ++depth) {
    const std::vector<std::string> branches = branches_of(folder);
    if (branches.size() != 1 || std::ranges::binary_search(classes, branches.front())) {
      break;
    }
    const std::string& name = branches.front();
    const std::optional<SplitName> inner = parse_split_name(name);
    const bool repeats =
        outer && inner && inner->role == outer->role && (inner->plain || inner->rest == outer->rest);
    if (!repeats && lower_case(name) != "images" && branches_of(folder / name).size() < 2) {
      break;
    }
    folder /= name;
  }
  return folder;
}

}  // namespace cnnbench::input
