#include "engines/cpu/abilities.h"

#include "engines/onednn_faults.h"

namespace cnnbench::cpu {
namespace {

// Whether the node's kernel reaches all its images through Rows, and so takes them in any Storage.
bool works_on_rows(const Node& node) {
  return node.is<Add, AveragePool, AveragePoolGradient, BatchNorm, BatchNormGradient, BiasAdd, Concat, Copy,
                 DepthwiseConv, DepthwiseInputGradient, DepthwiseKernelGradient, MaxPool, MaxPoolGradient,
                 Normalize, Relu, ReluGradient, SliceChannels, SumRows>();
}

}  // namespace

bool supports_epilogue(const Node& node, Algorithm algorithm) {
  const Epilogue& epilogue = node.epilogue;
  const bool per_channel = epilogue.scale || epilogue.shift;
  const bool only_addend = !per_channel && !epilogue.relu;
  if (node.is<Conv, ConvInputGradient>()) {
    return algorithm != Algorithm::kOneDnn && (only_addend || node.is<Conv>());
  }
  return (node.is<BatchNorm, Normalize>() && !per_channel) || (node.is<BatchNormGradient>() && only_addend) ||
         (node.is<Add, BiasAdd>() && !per_channel && !epilogue.addend) ||
         node.is<AveragePool, AveragePoolGradient, DepthwiseConv, DepthwiseInputGradient, MaxPoolGradient>();
}

bool takes_bf16(const Node& node) {
  if (const auto* gradient = std::get_if<ConvKernelGradient>(&node.op)) {
    return !window_exceeds_image(gradient->geometry.window);
  }
  return works_on_rows(node) || node.is<Conv, ConvInputGradient, PutExamples>();
}

bool takes_view(const Graph& graph, const Node& node, Value value, Algorithm algorithm) {
  if (node.is<Conv>()) {
    return value == node.outputs[0] && !node.epilogue.addend && algorithm != Algorithm::kOneDnn;
  }
  const bool is_kernel = (node.is<DepthwiseConv, DepthwiseInputGradient>() && value == node.inputs[1]) ||
                         (node.is<DepthwiseKernelGradient>() && value == node.outputs[0]);
  return works_on_rows(node) && graph.shape(value).rank() == 4 && !is_kernel;
}

}  // namespace cnnbench::cpu
