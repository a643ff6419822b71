#include "cli/config/device_flags.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/format.h"
#include "cli/flag_text.h"
#include "cluster/launcher.h"
#include "engines/gpu.h"

namespace cnnbench {
namespace {

bool opens_no_device(const FlagValues& flags) {
  return flags.boolean("dry_run") || flags.is("job_name", "ps") || flags.is("job_name", "controller");
}

bool runs_on_gpu(const FlagValues& flags) {
  return !flags.is("device", "cpu") && !flags.is("engine", "reference") &&
         (opens_no_device(flags) || !gpu::inventory().cards.empty());
}

std::vector<int> gpus_in_order(const FlagValues& flags) {
  std::vector<int> gpus(std::max<int64_t>(flags.integer("num_gpus"), 1));
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

std::vector<int> listed_gpus(const FlagValues& flags) {
  std::vector<int> gpus;
  for (const std::string& index : flags.list("gpu_indices")) {
    gpus.push_back(static_cast<int>(std::min<int64_t>(parse_integer(index).value_or(0), INT32_MAX)));
  }
  return gpus;
}

// Ranks on one machine take its GPUs in turn.
int first_gpu(const FlagValues& flags) {
  if (flags.has("job_name") || !runs_on_gpu(flags) || opens_no_device(flags)) {
    return 0;
  }
  const Launch launch = current_launch();
  const auto wanted = static_cast<int>(gpus_in_order(flags).size());
  const auto visible = static_cast<int>(gpu::inventory().cards.size());
  const std::optional<int> first = first_gpu_of_rank(launch, wanted, visible);
  if (first || !connects_ranks(flags)) {  // unconnected ranks may share a GPU, and are warned anyway
    return first.value_or(0);
  }
  if (!launch.knows_local_rank) {
    throw UsageError(
        formatted("{} does not say which ranks share this machine, so all would take GPU 0. Show each rank "
                  "only its own "
                  "GPUs, with CUDA_VISIBLE_DEVICES.",
                  launch.launcher));
  }
  throw UsageError(
      formatted("this machine has {} ranks with --num_gpus={}, but NVIDIA's driver shows {} GPUs. Start "
                "fewer ranks, or "
                "give --device=cpu.",
                launch.local_ranks, wanted, visible));
}

void require_enough_gpus(const FlagValues& flags) {
  const int64_t count = std::ssize(gpu::inventory().cards);
  if (std::ranges::max(chosen_gpus(flags)) < count) {
    return;
  }
  throw UsageError(formatted(
      "{} asks for more GPUs than the {} that NVIDIA's driver shows. Give --num_gpus={}, or check nvidia-smi "
      "and CUDA_VISIBLE_DEVICES.",
      flags.argument("num_gpus"), count, count));
}

// Such a command line was meant for a machine without a GPU, though a dry run takes one for granted.
bool checks_cpu_passes(const FlagValues& flags) {
  const auto own = kCudaEngine.passes;
  return flags.boolean("dry_run") && !flags.has("device") &&
         std::ranges::any_of(flags.list("disable_passes"),
                             [&](const std::string& pass) { return std::ranges::count(own, pass) == 0; });
}

}  // namespace

void choose_device(const FlagValues& flags, Topology& topology) {
  if (runs_on_gpu(flags)) {
    topology.on_gpu = true;
    if (!opens_no_device(flags)) {
      require_enough_gpus(flags);
      if (runs_cuda_engine(flags)) {
        topology.note = formatted("the cuda engine is {}. Its self-check comes first; see docs/gpu.md.",
                                  gpu::kUnverified);
      }
    }
    return;
  }
  if (flags.is("device", "cpu")) {
    return;
  }
  const bool wants_gpu = flags.has("device") || flags.given("num_gpus");
  if (flags.is("engine", "reference")) {
    if (wants_gpu) {
      throw UsageError("--engine=reference runs only on the CPU. Give --device=cpu.");
    }
  } else if (wants_gpu) {
    // Falling back would let a broken driver pass as a slow machine.
    throw UsageError(flags.argument(flags.has("device") ? "device" : "num_gpus") + " asks for a GPU, but " +
                     gpu::inventory().trouble + ". Give --device=cpu to run on the CPU.");
  } else {
    topology.note =
        "running on the CPU, because " + gpu::inventory().trouble + ". --device=cpu turns this note off.";
  }
}

void choose_gpu(const FlagValues& flags, const std::string& precision, EngineConfig& engine) {
  if (flags.is("engine", "native") && !checks_cpu_passes(flags)) {
    engine.record = &kCudaEngine;
    if (flags.integer("num_gpus") > 1 || worker_count(flags) > 1) {
      // It needs the whole GPU at once, and so would wait for each sum that should run beside it.
      engine.disabled_passes.insert("cudnn_norm");
    }
  }
  if (precision == "fp16") {
    engine.precision = Precision::kFp16;
  }
  engine.gpu_options = {.tf32 = flags.boolean("tf32"),
                        .workspace_bytes = flags.integer("gpu_workspace_mb") << 20,
                        .all = chosen_gpus(flags)};
  engine.gpu = engine.gpu_options.all.front();
  if (engine.precision == Precision::kBf16 && !opens_no_device(flags)) {
    const gpu::Card& card = gpu::inventory().cards.at(*engine.gpu);
    if (card.generation < gpu::kFirstWithBf16AndTf32) {
      throw UsageError(
          formatted("--precision=bf16: {} has no such arithmetic. Give --precision=fp16.", card.name));
    }
  }
}

std::vector<int> chosen_gpus(const FlagValues& flags) {
  std::vector<int> gpus = orders_gpus(flags) ? listed_gpus(flags) : gpus_in_order(flags);
  const int first = first_gpu(flags);
  for (int& gpu : gpus) {
    gpu += first;
  }
  return gpus;
}

bool runs_cuda_engine(const FlagValues& flags) { return flags.is("engine", "native") && runs_on_gpu(flags); }

bool orders_gpus(const FlagValues& flags) {
  return runs_on_gpu(flags) && std::ranges::is_permutation(listed_gpus(flags), gpus_in_order(flags));
}

}  // namespace cnnbench
