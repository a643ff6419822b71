#include "engines/cpu/cpu_engine.h"

#include <array>
#include <variant>

#include "base/error.h"
#include "base/format.h"
#include "engines/cpu/kernels.h"
#include "engines/cpu/onednn.h"
#include "engines/cpu/simd/gemm.h"
#include "engines/host/host_engine.h"
#include "graph/passes/passes.h"

namespace cnnbench::cpu {
namespace {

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

// These are choices made while kernels are picked, and are turned off like the rewrites.
constexpr const char* kWinograd = "winograd";
constexpr const char* kGemm = "gemm";
constexpr const char* kInPlace = "in_place";
constexpr const char* kShareChannels = "share_channels";

bool supports_epilogue(const Node& node, OwnConvolutions own) {
  const Epilogue& epilogue = node.epilogue;
  const bool per_channel = epilogue.scale || epilogue.shift;
  const bool only_addend = !per_channel && !epilogue.relu;
  if (const auto* conv = std::get_if<Conv>(&node.op)) {
    return takes_epilogue(conv->geometry, own);
  }
  if (const auto* gradient = std::get_if<ConvInputGradient>(&node.op)) {
    return only_addend && takes_epilogue(gradient->geometry, own);
  }
  return (node.is<BatchNorm, Normalize>() && !per_channel) || (node.is<BatchNormGradient>() && only_addend) ||
         (node.is<Add, BiasAdd>() && !per_channel && !epilogue.addend) ||
         node.is<AveragePool, AveragePoolGradient, DepthwiseConv, DepthwiseInputGradient, MaxPoolGradient>();
}

// Whether the node's kernel reaches all its images through Rows, and so takes them in any Storage.
bool works_on_rows(const Node& node) {
  return node.is<Add, AveragePool, AveragePoolGradient, BatchNorm, BatchNormGradient, BiasAdd, Concat, Copy,
                 DepthwiseConv, DepthwiseInputGradient, DepthwiseKernelGradient, MaxPool, MaxPoolGradient,
                 Normalize, Relu, ReluGradient, SliceChannels, SumRows>();
}

bool takes_bf16(const Node& node) {
  return works_on_rows(node) || node.is<Conv, ConvInputGradient, ConvKernelGradient>();
}

bool takes_view(const Graph& graph, const Node& node, Value value, OwnConvolutions own) {
  if (const auto* conv = std::get_if<Conv>(&node.op)) {
    return value == node.outputs[0] && !node.epilogue.addend && takes_epilogue(conv->geometry, own);
  }
  const bool is_kernel = (node.is<DepthwiseConv, DepthwiseInputGradient>() && value == node.inputs[1]) ||
                         (node.is<DepthwiseKernelGradient>() && value == node.outputs[0]);
  return works_on_rows(node) && graph.shape(value).rank() == 4 && !is_kernel;
}

class CpuEngine final : public HostEngine {
 public:
  CpuEngine(Precision precision, const std::set<std::string>& disabled, ThreadPool& pool)
      : HostEngine(pool, Reuse::kAfterLastRead),
        precision_(precision),
        disabled_(disabled),
        own_{.winograd = runs(kWinograd),
             .gemm = runs(kGemm),
             .even_channels_only = precision == Precision::kBf16},
        onednn_(std::make_shared<OneDnn>(pool)) {}

  std::string description() const override {
    // Highway calls AVX-512 by a name of its own.
    const std::string instructions = simd::instruction_set();
    return formatted("cpu (own kernels on {}, {})",
                     instructions.starts_with("AVX3") ? "AVX-512" : instructions, OneDnn::description());
  }

  std::vector<std::string> passes() const override {
    std::vector<std::string> names = pass_names();
    std::erase_if(names, [&](const std::string& name) { return !runs(name); });
    return names;
  }

 private:
  bool runs(const std::string& pass) const {
    const bool only_fp32 = pass == kWinograd || (pass == kGemm && !simd::multiplies_pairs());
    return !disabled_.contains(pass) && !(only_fp32 && precision_ != Precision::kFp32);
  }

  void optimize(Graph& graph) const override {
    remove_dead_nodes(graph);
    for (const Rewrite& rewrite : kRewrites) {
      if (runs(rewrite.name)) {
        rewrite.run(graph, [&](const Node& node) { return supports_epilogue(node, own_); });
      }
    }
    if (precision_ == Precision::kBf16) {
      store_images_in_bf16(graph, takes_bf16);
    }
    if (runs(kShareChannels)) {
      share_channels(graph,
                     [&](const Node& node, Value value) { return takes_view(graph, node, value, own_); });
    }
  }

  Kernel make_kernel(const Site& site) const override {
    const Context context{site, onednn_, own_, precision_};
    Kernel kernel;
    try {
      kernel = std::visit([&](const auto& op) { return cpu::make_kernel(op, context); }, site.node.op);
    } catch (const dnnl::error& error) {
      throw RunError(formatted("oneDNN cannot run {} on {}: {}. Free some memory, or lower --batch_size.",
                               op_name(site.node.op), site.input_shape(0).to_string(), error.what()));
    }
    if (!runs(kInPlace)) {
      kernel.overwrites.clear();
    }
    return kernel;
  }

  Precision precision_;
  std::set<std::string> disabled_;
  OwnConvolutions own_;
  std::shared_ptr<OneDnn> onednn_;
};

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  names.reserve(kRewrites.size() + 4);
  for (const Rewrite& rewrite : kRewrites) {
    names.emplace_back(rewrite.name);
  }
  names.insert(names.end(), {kShareChannels, kWinograd, kGemm, kInPlace});
  return names;
}

bool has_bf16() { return OneDnn::has_bf16(); }

std::unique_ptr<Engine> make_engine(Precision precision, const std::set<std::string>& disabled_passes,
                                    ThreadPool& pool) {
  return std::make_unique<CpuEngine>(precision, disabled_passes, pool);
}

}  // namespace cnnbench::cpu
