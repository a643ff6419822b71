#include "engines/cpu/cpu_engine.h"

#include <array>
#include <utility>
#include <variant>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "base/resources.h"
#include "engines/cpu/abilities.h"
#include "engines/cpu/kernels.h"
#include "engines/cpu/onednn.h"
#include "engines/cpu/simd/gemm.h"
#include "engines/cpu/tuning/chooser.h"
#include "engines/host/host_engine.h"
#include "graph/passes/passes.h"

namespace cnnbench::cpu {
namespace {

// Raise this when a kernel's speed changes much, so that machines measure their choices again.
constexpr uint64_t kKernelRevision = 3;

struct Rewrite {
  const char* name;
  void (*run)(Graph&, const EpilogueSupport&);
};

constexpr std::array<Rewrite, 6> kRewrites = {{
    {"fold_batch_norm", fold_normalize},
    {"fuse_bias", fuse_bias},
    {"fuse_add", fuse_add},
    {"fuse_relu", fuse_relu},
    {"fuse_relu_gradient",
     [](Graph& graph, const EpilogueSupport& /*supports*/) { fuse_relu_gradient(graph); }},
    {"recompute", [](Graph& graph, const EpilogueSupport& /*supports*/) { recompute_norms(graph); }},
}};

// These need more than a rewrite does, and are turned off like one.
constexpr const char* kWinograd = "winograd";
constexpr const char* kGemm = "gemm";
constexpr const char* kInPlace = "in_place";
constexpr const char* kSplitBatch = "split_batch";
constexpr const char* kOverlapNorms = "overlap_norms";
constexpr const char* kShareChannels = "share_channels";

bool runs(const EngineConfig& config, const std::string& pass) {
  const bool only_fp32 = (pass == kWinograd || pass == kGemm) && !simd::multiplies_pairs();
  return !config.disabled_passes.contains(pass) && !(only_fp32 && config.precision != Precision::kFp32);
}

OwnKernels own_kernels(const EngineConfig& config) {
  return {.winograd = runs(config, kWinograd), .gemm = runs(config, kGemm), .precision = config.precision};
}

std::string describe_kernels() {
  // Highway calls AVX-512 by a name of its own.
  const std::string instructions = simd::instruction_set();
  return formatted("own kernels on {}, {}", instructions.starts_with("AVX3") ? "AVX-512" : instructions,
                   OneDnn::description());
}

// Machines of several kinds may share a home folder, so its name tells them apart.
std::filesystem::path choice_file(const EngineConfig& config, int threads) {
  if (config.tuning_folder.empty()) {
    return {};
  }
  const uint64_t machine = Random(kKernelRevision).fork(cpu_identity()).fork(describe_kernels()).bits();
  return config.tuning_folder / formatted("cpu-{:016x}-{}-{}threads.tsv", machine,
                                          config.precision == Precision::kBf16 ? "bf16" : "fp32", threads);
}

class CpuEngine final : public HostEngine {
 public:
  CpuEngine(EngineConfig config, Chooser chooser, ThreadPool& pool)
      : HostEngine(pool, Reuse::kAfterLastRead),
        config_(std::move(config)),
        chooser_(std::move(chooser)),
        onednn_(std::make_shared<OneDnn>(pool)) {}

  std::string description() const override { return "cpu (" + describe_kernels() + ")"; }

  std::vector<std::string> passes() const override {
    std::vector<std::string> names(std::begin(kPasses), std::end(kPasses));
    std::erase_if(names, [&](const std::string& name) { return !runs(config_, name); });
    return names;
  }

  Tuning tune(const Graph& graph) override {
    EngineConfig trial = config_;
    trial.disabled_passes.insert(kSplitBatch);  // a trial's layer already has the shape that will run
    return chooser_.measure(with_final_shapes(graph), pool().threads(), [&](Algorithm algorithm) {
      return std::make_unique<CpuEngine>(trial, Chooser(algorithm), pool());
    });
  }

  std::vector<KernelChoice> kernel_choices(const Graph& graph) const override {
    return chooser_.list(with_final_shapes(graph));
  }

 private:
  // The passes that decide which layers there are to choose kernels for.
  Graph with_final_shapes(Graph graph) const {
    constexpr int64_t kPartBytesPerThread = 4 << 20;
    remove_dead_nodes(graph);
    if (runs(config_, kSplitBatch)) {
      // By the fixed rule, since the layers that are measured depend on this.
      split_batch(graph, kPartBytesPerThread * pool().threads(), [&](const Node& node) {
        const std::vector<Algorithm> candidates = candidates_for(graph, node, own_kernels(config_));
        return candidates.empty() ? 1 : weight_growth(node, candidates[0]);
      });
    }
    return graph;
  }

  void optimize(Graph& graph) const override {
    graph = with_final_shapes(std::move(graph));
    for (const Rewrite& rewrite : kRewrites) {
      if (runs(config_, rewrite.name)) {
        rewrite.run(graph,
                    [&](const Node& node) { return supports_epilogue(node, chooser_.choose(graph, node)); });
      }
    }
    if (config_.precision == Precision::kBf16) {
      store_images_in_bf16(graph, takes_bf16);
    }
    if (runs(config_, kShareChannels)) {
      share_channels(graph, [&](const Node& node, Value value) {
        return takes_view(graph, node, value, chooser_.choose(graph, node));
      });
    }
  }

  Kernel make_kernel(const Site& site) const override {
    const auto algorithm_of = [&](const Node& node) { return chooser_.choose(site.graph, node); };
    const bool left_in_fp32 = conv_geometry(site.node.op) != nullptr && !takes_bf16(site.node);
    const Context context{
        site, onednn_, algorithm_of(site.node), left_in_fp32 ? Precision::kFp32 : config_.precision,
        runs(config_, kOverlapNorms) ? overlap_at(site.graph, site.index(), pool().threads(), algorithm_of)
                                     : Overlap()};
    Kernel kernel;
    try {
      kernel = std::visit([&](const auto& op) { return cpu::make_kernel(op, context); }, site.node.op);
    } catch (const dnnl::error& error) {
      throw RunError(formatted("oneDNN cannot run {} on {}: {}. Free some memory, or lower --batch_size.",
                               op_name(site.node.op), site.input_shape(0).to_string(), error.what()));
    }
    kernel.skipped_flops = skipped_flops(site.node, context.algorithm);
    kernel.partners = context.overlap.norms;
    if (!runs(config_, kInPlace)) {
      kernel.overwrites.clear();
    }
    return kernel;
  }

  EngineConfig config_;
  Chooser chooser_;
  std::shared_ptr<OneDnn> onednn_;
};

}  // namespace

std::vector<EngineConfig> other_configs_to_check(const EngineConfig& config) {
  // The heuristic prefers our own kernels, where autotuning may pick oneDNN's.
  EngineConfig by_onednn = config;
  by_onednn.disabled_passes.insert({kGemm, kWinograd});
  if (config.tuning_folder.empty() || by_onednn.disabled_passes == config.disabled_passes) {
    return {};
  }
  return {by_onednn};
}

std::unique_ptr<Engine> make_cpu_engine(const EngineConfig& config, ThreadPool& pool) {
  return std::make_unique<CpuEngine>(config,
                                     Chooser(own_kernels(config), choice_file(config, pool.threads())), pool);
}

}  // namespace cnnbench::cpu
