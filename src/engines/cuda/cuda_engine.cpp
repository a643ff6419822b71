#include "engines/cuda/cuda_engine.h"

#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "engines/autotuner.h"
#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/pass_names.h"
#include "engines/cuda/program.h"
#include "engines/cuda/trials.h"
#include "engines/gpu.h"

namespace cnnbench::engines::cuda {
namespace {

// Raise this when a kernel's speed changes much, so that machines measure their choices again.
constexpr uint64_t kKernelRevision = 2;

// What the libraries and the driver allocate later, for their kernels, CUDA graphs and NCCL's buffers.
constexpr int64_t kLibraryBytes = int64_t{768} << 20;

class CudaEngine final : public Engine {
 public:
  CudaEngine(std::unique_ptr<Device> device, const EngineConfig& config, ThreadPool& pool)
      : device_(std::move(device)),
        transfers_(*device_, pool),
        workspace_bytes_(config.gpu_options.workspace_bytes),
        target_{.device = device_->facts(),
                .precision = config.precision,
                .tf32 = config.gpu_options.tf32 && config.precision == Precision::kFp32 &&
                        device_->facts().has_bf16_and_tf32(),
                .disabled_passes = config.disabled_passes,
                .algorithms = [this](const Problem& problem) { return algorithms(problem); }},
        autotuner_(kernel_cache_file(config), {.least_gain = 0.02}) {
    target_.kernels = autotuner_.known();
  }

  std::string description() const override {
    const char* mode = target_.tf32 ? "fp32 with products in TF32" : arithmetic();
    return formatted("cuda ({}, {}, {}; {})", target_.device.name, mode, target_.device.libraries,
                     gpu::kUnverified);
  }

  std::vector<std::string> passes() const override {
    std::vector<std::string> names;
    for (const std::string_view pass : kPasses) {
      if (!target_.disabled_passes.contains(std::string(pass)) &&
          (pass != kCudnnNorm || target_.precision == Precision::kFp16)) {
        names.emplace_back(pass);
      }
    }
    return names;
  }

  bool supports(const Node& node) const override { return has_lowering(node); }

  Tuning tune(const Graph& graph) override {
    Tuning tuning = autotuner_.tune(tunable_layers(plan(graph), target_, *device_, transfers_));
    target_.kernels = autotuner_.known();
    return tuning;
  }

  std::vector<KernelChoice> kernel_choices(const Graph& graph) const override {
    return autotuner_.choices(tunable_layers(plan(graph), target_, *device_, transfers_));
  }

  int64_t bytes_needed(const Graph& graph) const override {
    return plan(graph).bytes() + variables_.bytes_to_add(graph);
  }

  std::optional<int64_t> free_device_bytes() const override {
    return std::max<int64_t>(0, device_->free_bytes() - kLibraryBytes);
  }

  std::unique_ptr<Program> compile(const CompileRequest& request) override {
    return request.with_weights(
        std::make_unique<CudaProgram>(plan(request.graph), target_, *device_, transfers_, variables_));
  }

  std::unique_ptr<DeviceLink> connect(const ReplicaGroup& group) override {
    return make_link(*device_, transfers_, group,
                     target_.precision == Precision::kBf16 ? Precision::kBf16 : Precision::kFp16);
  }

 private:
  const char* arithmetic() const { return target_.tf32 ? "tf32" : name_of(target_.precision); }
  Plan plan(const Graph& graph) const { return make_plan(optimize(graph, target_), target_); }

  std::filesystem::path kernel_cache_file(const EngineConfig& config) const {
    if (config.tuning_folder.empty()) {
      return {};
    }
    const DeviceFacts& facts = target_.device;
    Random kind = Random(kKernelRevision)
                      .fork(facts.name)
                      .fork(facts.libraries)
                      .fork(facts.processors)
                      .fork(workspace_bytes_);
    for (const std::string& pass : config.disabled_passes) {
      kind = kind.fork(pass);
    }
    return config.tuning_folder / formatted("cuda-{:016x}-{}.tsv", kind.bits(), arithmetic());
  }

  // Remembered, since a plan and its schedule must get the same answer.
  std::vector<Algorithm> algorithms(const Problem& problem) {
    const std::string key = describe(problem);
    if (!algorithms_.contains(key)) {
      algorithms_.emplace(key, device_->algorithms(problem, workspace_bytes_));
    }
    return algorithms_.at(key);
  }

  std::unique_ptr<Device> device_;
  mutable Transfers transfers_;  // kernel_choices() hands it to trials, and runs none
  VariableTable variables_;
  int64_t workspace_bytes_;
  Target target_;
  Autotuner autotuner_;
  std::map<std::string, std::vector<Algorithm>> algorithms_;
};

}  // namespace

std::unique_ptr<Engine> make_cuda_engine(std::unique_ptr<Device> device, const EngineConfig& config,
                                         ThreadPool& pool) {
  if (config.precision == Precision::kBf16 && !device->facts().has_bf16_and_tf32()) {
    throw RunError(formatted("{} has no bf16 arithmetic. Give --precision=fp16.", device->facts().name));
  }
  return std::make_unique<CudaEngine>(std::move(device), config, pool);
}

}  // namespace cnnbench::engines::cuda
