#include "base/paths.h"

#include <sys/stat.h>
#include <unistd.h>

namespace cnnbench {

namespace fs = std::filesystem;

// fs::weakly_canonical() does not follow a link whose target is missing.
fs::path follow_links(const fs::path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; fs::is_symlink(target, error); ++links) {
    if (links == kMostLinks) {
      return {};
    }
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return target;
}

bool same_file(const fs::path& first, const fs::path& second) {
  std::error_code error;
  if (first.empty() || second.empty() || fs::is_other(first, error)) {
    return false;
  }
  if (fs::equivalent(first, second, error)) {
    return true;
  }
  // The appended name makes "run" and "run/" alike.
  const auto resolved = [&](const fs::path& path) {
    const fs::path target = fs::weakly_canonical(follow_links(path), error);
    return target.empty() ? target : target / "x";
  };
  return !resolved(first).empty() && resolved(first) == resolved(second);
}

std::optional<int> console_stream_behind(const fs::path& path) {
  struct stat file{};
  struct stat stream{};
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (stat(path.c_str(), &file) == 0 && fstat(descriptor, &stream) == 0 && file.st_dev == stream.st_dev &&
        file.st_ino == stream.st_ino) {
      return descriptor;
    }
  }
  return std::nullopt;
}

bool would_replace_contents(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && fs::file_size(path, error) > 0 && !console_stream_behind(path);
}

}  // namespace cnnbench
