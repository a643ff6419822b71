#include "engines/cuda/calls.h"

#include <array>

#include "base/text.h"

namespace cnnbench::engines::cuda {
namespace {

std::string text_of(const Axis& axis) {
  return formatted("{}+2*{} by {} stride {}{}", axis.input, axis.pad, axis.size, axis.stride,
                   axis.dilation > 1 ? formatted(" dilation {}", axis.dilation) : "");
}

std::string text_of(const Matrix& matrix) {
  return formatted("{} {}x{}{} pitch {}", name_of(matrix.type), matrix.rows, matrix.columns,
                   matrix.transposed ? " transposed" : "", matrix.pitch);
}

std::string text_of(const ConvProblem& conv) {
  constexpr std::array kResults = {"output", "input gradient", "kernel gradient"};
  return formatted("the {} of a convolution in {}: batch {}, {} to {} channels{}, height {}, width {}",
                   kResults.at(static_cast<size_t>(conv.result)), conv.tf32 ? "tf32" : name_of(conv.type),
                   conv.batch, conv.in_channels, conv.out_channels,
                   conv.groups > 1 ? formatted(" in {} groups", conv.groups) : "", text_of(conv.down),
                   text_of(conv.across));
}

std::string text_of(const MatmulProblem& product) {
  return formatted("the product{} of {} and {} as {}{}", product.tf32 ? " in tf32" : "", text_of(product.a),
                   text_of(product.b), text_of(product.result),
                   product.batch > 1 ? formatted(", batch {}", product.batch) : "");
}

std::string text_of(const NormProblem& norm) {
  constexpr std::array kFused = {"", " with a ReLU", " with an add and a ReLU"};
  return formatted("{}a batch norm{} of {}x{}x{}x{}", norm.backward ? "the gradient of " : "",
                   kFused.at(static_cast<size_t>(norm.fused)), norm.batch, norm.image.height,
                   norm.image.width, norm.image.channels);
}

}  // namespace

std::string describe(const Problem& problem) {
  return std::visit([](const auto& kind) { return text_of(kind); }, problem);
}

}  // namespace cnnbench::engines::cuda
