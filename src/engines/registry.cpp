#include "engines/registry.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

#include "base/error.h"
#include "base/text.h"
#include "engines/cpu/cpu_engine.h"
#include "engines/cpu/onednn.h"
#include "engines/cuda/pass_names.h"
#include "engines/gpu.h"
#include "engines/reference/reference_engine.h"

namespace cnnbench::engines {
namespace {

constexpr Precision kOnlyFp32[] = {Precision::kFp32};
constexpr Precision kFp32AndBf16[] = {Precision::kFp32, Precision::kBf16};
constexpr Precision kEveryPrecision[] = {Precision::kFp32, Precision::kBf16, Precision::kFp16};

std::vector<EngineConfig> other_cuda_configs(const EngineConfig& config) {
  EngineConfig by_cudnn = config;
  by_cudnn.disabled_passes.insert(cuda::kGemm);
  if (!config.tuning_folder.empty()) {
    by_cudnn.disabled_passes.insert("own0");  // our batch norm kernel, over which autotuning may pick cuDNN's
  }
  EngineConfig exact = config;  // rounding flips no ReLU here, so a small fault in a gradient shows
  exact.precision = Precision::kFp32;
  exact.gpu_options.tf32 = false;
  return {by_cudnn, exact};
}

const EngineModule& module_of(const EngineConfig& config) {
  const EngineRecord& record = *config.record;
  if (!record.runs_on(/*gpu=*/false) && gpu::inventory().cards.empty()) {
    throw RunError(gpu::inventory().trouble + ". Give --device=cpu to run on the CPU.");
  }
  if (record.framework && !config.library.empty()) {
    static std::once_flag once;  // replicas come here side by side
    std::call_once(once, setenv, std::string(record.framework->library_variable).c_str(),
                   config.library.c_str(), 1);
  }
  return load_module_as<EngineModule>(record.module.value());
}

}  // namespace

constexpr EngineRecord kCpuEngine{.name = "cpu",
                                  .choice = "native",
                                  .cpu_precisions = kFp32AndBf16,
                                  .repeats_exactly = true,
                                  .autotunes = true,
                                  .passes = cpu::kPasses,
                                  .other_configs_to_check = cpu::other_configs_to_check,
                                  .make = cpu::make_cpu_engine};

constexpr EngineRecord kCudaEngine{
    .name = "cuda",
    .choice = "native",
    .gpu_precisions = kEveryPrecision,
    .autotunes = true,
    .caveat = gpu::kUnverified,
    .passes = cuda::kPasses,
    // It needs the whole GPU at once, and so would wait for each all-reduce that should run beside it.
    .pass_that_delays_all_reduce = cuda::kCudnnNorm,
    .options = &typeid(GpuOptions),
    .other_configs_to_check = other_cuda_configs,
    .module = ModuleName{.file = "cuda",
                         .what = "the CUDA engine",
                         .remedy = "It needs the libraries of CUDA, cuDNN 9 and NCCL; see docs/gpu.md. "
                                   "Give --device=cpu to run on the CPU."}};

constexpr EngineRecord kTensorFlowEngine{.name = "tensorflow",
                                         .choice = "tensorflow",
                                         .cpu_precisions = kFp32AndBf16,
                                         .gpu_precisions = kEveryPrecision,
                                         .options = &typeid(TensorFlowOptions),
                                         .module = ModuleName{.file = "tensorflow",
                                                              .what = "the TensorFlow engine",
                                                              .remedy = "See docs/tensorflow.md."},
                                         .framework = Framework{.title = "TensorFlow",
                                                                .library_flag = "libtensorflow",
                                                                .library_variable = "CNNBENCH_LIBTENSORFLOW",
                                                                .brings_grpc = true}};

constexpr EngineRecord kReferenceEngine{.name = "reference",
                                        .choice = "reference",
                                        .cpu_precisions = kOnlyFp32,
                                        .repeats_exactly = true,
                                        .is_oracle = true,
                                        .make = reference::make_engine};

std::span<const EngineRecord* const> engine_records() {
  static constexpr const EngineRecord* kRecords[] = {&kCpuEngine, &kCudaEngine, &kTensorFlowEngine,
                                                     &kReferenceEngine};
  return kRecords;
}

bool EngineRecord::computes_in(Precision precision, bool gpu) const {
  return std::ranges::count(gpu ? gpu_precisions : cpu_precisions, precision) > 0;
}

std::vector<std::string> engine_choices() {
  std::vector<std::string> choices;
  for (const EngineRecord* record : engine_records()) {
    if (std::ranges::count(choices, record->choice) == 0) {
      choices.emplace_back(record->choice);
    }
  }
  return choices;
}

const EngineRecord& engine_named(std::string_view choice, bool on_gpu) {
  const EngineRecord* found = nullptr;
  for (const EngineRecord* record : engine_records()) {
    if (record->choice == choice && (found == nullptr || record->runs_on(on_gpu))) {
      found = record;
    }
  }
  if (found == nullptr) {
    throw std::logic_error("no engine is named " + std::string(choice));
  }
  return *found;
}

bool cpu_has_bf16() { return cpu::OneDnn::has_bf16(); }

void require_abilities(const EngineConfig& config, bool training) {
  const EngineRecord& record = *config.record;
  const bool gpu = config.gpu.has_value();
  if (!record.runs_on(gpu)) {
    throw UsageError(formatted("--engine={} runs only on {}. Give --device={}.", record.choice,
                               gpu ? "the CPU" : "a GPU", gpu ? "cpu" : "gpu"));
  }
  if (!record.computes_in(config.precision, gpu)) {
    throw UsageError(
        formatted("--precision={}: the {} engine has no such arithmetic on {}. Give --precision={}.",
                  name_of(config.precision), record.name, gpu ? "a GPU" : "a CPU",
                  name_of((gpu ? record.gpu_precisions : record.cpu_precisions).front())));
  }
  if (training && !record.trains) {
    throw UsageError(formatted(
        "--engine={} only runs inference, and this run would train. Give --forward_only or --eval, or "
        "choose another engine.",
        record.choice));
  }
}

std::vector<LibraryVersion> engine_libraries(const EngineConfig& config) {
  return config.record->module ? module_of(config).libraries(config) : std::vector<LibraryVersion>();
}

std::unique_ptr<Engine> make_engine(const EngineConfig& config, ThreadPool& pool) {
  return (config.record->module ? module_of(config).make : config.record->make)(config, pool);
}

}  // namespace cnnbench::engines
