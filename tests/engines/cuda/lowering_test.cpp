// What a model's step is lowered to. Whether that computes the right thing is for engine_test.cpp.

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/pass_names.h"
#include "engines/cuda/stand_in/stand_in.h"
#include "models/model.h"
#include "training/step_graph.h"

namespace cnnbench::engines::cuda {
namespace {

// ResNet-50 has 53 norms, and 16 blocks of which 4 have one on their shortcut.
class LoweredResnet {
 public:
  explicit LoweredResnet(const std::set<std::string>& disabled_passes) {
    const Target target{.device = {.processors = 132},
                        .precision = Precision::kFp16,
                        .disabled_passes = disabled_passes,
                        .algorithms = stand_in_algorithms};
    const training::StepGraph step = training::build_step_graph(
        *models::find_model("imagenet", "resnet50_v1.5"), {.batch_size = 1, .classes = 1001});
    const Plan plan = make_plan(optimize(step.graph, target), target);
    const Memory arena = device_->allocate(plan.bytes());
    schedule_ =
        make_schedule(plan, target, arena.get(), [&](const Variable& /*variable*/) { return arena.get(); });
  }

  template <typename Kernel, typename Condition>
  int launches(const Condition& holds) const {
    int count = 0;
    for (const std::vector<Call>& calls : schedule_.calls) {
      for (const Call& call : calls) {
        const auto* launch = std::get_if<Launch>(&call);
        const auto* kernel = launch != nullptr ? std::get_if<Kernel>(&launch->kernel) : nullptr;
        count += kernel != nullptr && holds(*kernel) ? 1 : 0;
      }
    }
    return count;
  }

 private:
  std::unique_ptr<Device> device_ = make_stand_in();
  Schedule schedule_;
};

TEST(CudaLowering, TheGradientOfABlockReadsBitsAndNotItsOutput) {
  const auto reads_bits = [](const SumNormGradients& kernel) { return kernel.relu.bits != nullptr; };
  EXPECT_EQ(LoweredResnet({}).launches<SumNormGradients>(reads_bits), 16);
  EXPECT_EQ(LoweredResnet({kReluBits}).launches<SumNormGradients>(reads_bits), 0);
}

TEST(CudaLowering, AShortcutIsNormalizedWhileItIsAdded) {
  const auto normalizes = [](const Affine& kernel) { return kernel.norm.gamma != nullptr; };
  EXPECT_EQ(LoweredResnet({}).launches<Affine>(normalizes), 53 - 4);
  EXPECT_EQ(LoweredResnet({kDeferNorm}).launches<Affine>(normalizes), 53);
}

TEST(CudaLowering, MovingStatisticsNeedNoLaunchOfTheirOwn) {
  const LoweredResnet resnet({});
  EXPECT_EQ(resnet.launches<FinishSums>([](const FinishSums& sums) { return sums.moving.mean != nullptr; }),
            53);
  EXPECT_EQ(resnet.launches<MoveStatistics>([](const MoveStatistics& /*kernel*/) { return true; }), 0);
}

}  // namespace
}  // namespace cnnbench::engines::cuda
