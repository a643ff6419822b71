#include "models/summary.h"

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "base/text.h"
#include "models/file/model_file.h"
#include "models/model.h"
#include "models/networks.h"

namespace cnnbench::models {
namespace {

// Semicolons stand for line breaks.
std::string digest_of(const std::string& text, const std::string& file = "net") {
  return network_digest(
      parse_model_file(file, split(text, ';'), {.dataset = "imagenet", .classes = 10, .image_side = 16}), 10);
}

TEST(NetworkDigest, IgnoresWhatIsNotTheNetwork) {
  EXPECT_EQ(digest_of("conv 4 3;conv 4 3;dense 10"),
            digest_of("# two layers;batch_size 7;repeat 2;conv 4 3;end;dense classes", "other"));
}

TEST(NetworkDigest, ChangesWithEveryLayerAndSetting) {
  std::set<std::string> digests;
  for (const char* text : {"conv 4 3;dense 10", "conv 4 3;dense 11", "conv 5 3;dense 10", "conv 4 5;dense 10",
                           "conv 4 3 stride=2;dense 10", "conv 4 3;relu;dense 10", "conv 4 3;relu6;dense 10",
                           "conv 4 3;max_pool 2;dense 10", "conv 4 3;average_pool 2;dense 10",
                           "conv 4 3;relu;max_pool 2;dense 10", "conv 4 3;max_pool 2;relu;dense 10",
                           "image_side 8;conv 4 3;spatial_mean;dense 10", "conv 4 3;spatial_mean;dense 10"}) {
    EXPECT_TRUE(digests.insert(digest_of(text)).second) << text;
  }
}

// Stored checkpoints and results hold these, and would be taken for another network's if one changed.
TEST(NetworkDigest, StaysAsReleased) {
  EXPECT_EQ(network_digest(model_named("resnet50"), 1001), "dc0bc8e2204d5372");
  EXPECT_EQ(network_digest(model_named("alexnet"), 1001), "8e4fb23980b4e400");
  EXPECT_EQ(network_digest(model_named("cifar10/alexnet"), 11), "28ce8c387f5b5a97");
  EXPECT_EQ(network_digest(model_named("mobilenet"), 1001), "1c397b82bdcf0a82");
  EXPECT_EQ(network_digest(model_named("cifar10/nasnet"), 11), "1c789dc27c87d427");
}

}  // namespace
}  // namespace cnnbench::models
