// Keeps every test of this folder, and the programs that they start, out of the user's cache.

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "support/temporary_folder.h"

namespace cnnbench::cli {
namespace {

class OwnCache final : public testing::Environment {
 public:
  void SetUp() override { setenv("CNNBENCH_CACHE", folder_.emplace().path().c_str(), 1); }
  void TearDown() override { folder_.reset(); }

 private:
  std::optional<TemporaryFolder> folder_;
};

[[maybe_unused]] const testing::Environment* const kOwnCache =
    testing::AddGlobalTestEnvironment(new OwnCache);

}  // namespace
}  // namespace cnnbench::cli
