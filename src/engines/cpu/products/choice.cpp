#include "engines/cpu/products/choice.h"

#include <algorithm>
#include <array>

#include "engines/cpu/products/algorithms.h"
#include "engines/cpu/products/winograd_grid.h"

namespace cnnbench::cpu {
namespace {

// With fewer channels a tile's vectors are mostly empty, and oneDNN's special cases win.
constexpr int64_t kFewestChannels = 16;

bool winograd_pays(const ConvGeometry& geometry) {
  const int64_t channels = std::min(geometry.in_channels, geometry.out_channels);
  const int64_t tiles = WinogradGrid::count_tiles(geometry);
  const bool tiles_half_full = geometry.output_shape().rows() * 2 >= tiles * 16;
  // Transformed weights are four times as large. With few tiles, reading them takes longer than is saved.
  return channels >= kFewestChannels / 2 && tiles_half_full && tiles * 16 >= channels;
}

Kernel overwriting_addend(Kernel kernel, const Node& node) {
  if (node.epilogue.addend) {
    kernel.overwrites = {{.output = node.outputs[0], .input = *node.epilogue.addend}};
  }
  return kernel;
}

}  // namespace

std::string_view algorithm_name(Algorithm algorithm) {
  constexpr std::array<std::string_view, 3> kNames = {"onednn", "gemm", "winograd"};
  return kNames.at(static_cast<size_t>(algorithm));
}

const ConvGeometry* conv_geometry(const Op& op) {
  return std::visit(
      [](const auto& kind) -> const ConvGeometry* {
        if constexpr (requires { kind.geometry.in_channels; }) {
          return &kind.geometry;
        } else {
          return nullptr;
        }
      },
      op);
}

std::vector<Algorithm> candidates_for(const Graph& graph, const Node& node, OwnKernels own) {
  std::vector<Algorithm> candidates = {Algorithm::kOneDnn};
  const auto offer = [&](Algorithm algorithm, bool likely_best) {
    candidates.insert(likely_best ? candidates.begin() : candidates.end(), algorithm);
  };
  const bool fp32 = own.precision == Precision::kFp32;
  if (const auto* product = std::get_if<MatMul>(&node.op)) {
    const auto [rows, depth, columns] = product->sizes(graph.types(node.inputs));
    if (own.gemm && fp32) {
      offer(Algorithm::kGemm, std::min({rows, depth, columns}) >= kFewestChannels);
    }
    return candidates;
  }
  const ConvGeometry* geometry = conv_geometry(node.op);
  if (geometry == nullptr) {
    return {};
  }
  const auto [batch, ins, outs, window] = *geometry;
  if (own.gemm && node.is<ConvKernelGradient>()) {
    offer(Algorithm::kGemm, outs >= kFewestChannels);
  } else if (own.gemm && window.cells() == 1 && (fp32 || (ins % 2 == 0 && outs % 2 == 0))) {
    offer(Algorithm::kGemm, std::min(ins, outs) >= kFewestChannels);
  }
  const auto is_dense_3 = [](const WindowAxis& axis) { return axis.size == 3 && axis.stride == 1; };
  if (own.winograd && is_dense_3(window.rows) && is_dense_3(window.columns)) {
    offer(Algorithm::kWinograd, winograd_pays(*geometry));
  }
  return candidates;
}

Kernel make_kernel(const Conv& op, const Context& context) {
  if (context.algorithm == Algorithm::kOneDnn) {
    return onednn_conv(op.geometry, context);
  }
  return overwriting_addend(context.algorithm == Algorithm::kWinograd
                                ? winograd_conv(op.geometry, context.pool)
                                : pointwise_conv(op.geometry, context),
                            context.node);
}

Kernel make_kernel(const ConvInputGradient& op, const Context& context) {
  if (context.algorithm == Algorithm::kOneDnn) {
    return onednn_conv_input_gradient(op.geometry, context);
  }
  return overwriting_addend(context.algorithm == Algorithm::kWinograd
                                ? winograd_conv_input_gradient(op.geometry, context.pool)
                                : pointwise_conv_input_gradient(op.geometry, context),
                            context.node);
}

Kernel make_kernel(const ConvKernelGradient& op, const Context& context) {
  if (context.algorithm == Algorithm::kOneDnn) {
    return onednn_conv_kernel_gradient(op.geometry, context);
  }
  return context.algorithm == Algorithm::kWinograd ? winograd_conv_kernel_gradient(op.geometry, context.pool)
                                                   : gathered_conv_kernel_gradient(op.geometry, context);
}

Kernel make_kernel(const MatMul& op, const Context& context) {
  const MatMul::Sizes sizes = op.sizes(context.graph.types(context.node.inputs));
  return context.algorithm == Algorithm::kOneDnn ? onednn_matmul(op, sizes, context)
                                                 : streamed_matmul(op, sizes, context.pool);
}

}  // namespace cnnbench::cpu
