#include "suite/scratch_folder.h"

#include <cstdlib>
#include <random>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::suite {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchPrefix = ".cnnbench-unfinished-";

fs::path temporary_files() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

// Not mkdtemp(), whose folders only their owner may read: those that are kept hold results to share.
ScratchFolder::ScratchFolder(const fs::path& parent) {
  const fs::path place = fs::absolute(parent.empty() ? temporary_files() : parent);
  std::random_device random;
  path_ = place / formatted("{}{:08x}{:08x}", kScratchPrefix, random(), random());
  if (std::error_code error; !fs::create_directory(path_, error)) {
    throw RunError(formatted("cannot create a folder in '{}': {}. {}", place.string(), error.message(),
                             parent.empty() ? "Set TMPDIR to another place." : "Choose another place."));
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void ScratchFolder::move_to(const fs::path& target) {
  move_path(path_, target);
  path_.clear();
}

void ScratchFolder::remove_leftovers(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator(parent, ignored)) {
    if (entry.filename().string().starts_with(kScratchPrefix)) {
      fs::remove_all(entry, ignored);
    }
  }
}

void move_path(const fs::path& source, const fs::path& target) {
  std::error_code error;
  fs::create_directories(target.parent_path(), error);
  fs::rename(source, target, error);
  if (error) {
    throw RunError(formatted("cannot move '{}' to '{}': {}. Check the folder's permissions and free space.",
                             source.string(), target.string(), error.message()));
  }
}

}  // namespace cnnbench::suite
