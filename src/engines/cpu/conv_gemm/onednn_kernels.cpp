#include <algorithm>
#include <string_view>

#include "engines/cpu/conv_gemm/algorithms.h"
#include "engines/cpu/onednn.h"
#include "engines/onednn_faults.h"

namespace cnnbench::engines::cpu {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr dnnl::algorithm kDirect = dnnl::algorithm::convolution_direct;

// A convolution in oneDNN's terms. Images stay NHWC, which beats its blocked layouts and needs no conversion;
// weights go to whichever layout each primitive prefers.
struct Description {
  Description(const GeneralGeometry& g, Precision precision)
      : x(float_layout({g.batch, g.in_channels, g.window.rows.input, g.window.columns.input}, Tag::nhwc,
                       precision)),
        y(float_layout({g.batch, g.out_channels, g.window.rows.output(), g.window.columns.output()},
                       Tag::nhwc, precision)),
        hwio(g.groups == 1
                 ? float_layout({g.out_channels, g.in_channels, g.window.rows.size, g.window.columns.size},
                                Tag::hwio)
                 : float_layout({g.groups, g.out_channels / g.groups, g.in_channels / g.groups,
                                 g.window.rows.size, g.window.columns.size},
                                Tag::hwigo)),
        preferred(float_layout(hwio.get_dims(), Tag::any, precision)),
        strides{g.window.rows.stride, g.window.columns.stride},
        gaps{g.window.rows.dilation - 1, g.window.columns.dilation - 1},
        before{g.window.rows.pad_before, g.window.columns.pad_before},
        after{g.window.rows.pad_after, g.window.columns.pad_after} {}

  dnnl::convolution_forward::primitive_desc forward(const OneDnn& onednn) const {
    return {onednn.engine(),
            dnnl::prop_kind::forward_training,
            kDirect,
            x,
            preferred,
            y,
            strides,
            gaps,
            before,
            after,
            OneDnn::attributes()};
  }

  dnnl::memory::desc x;
  dnnl::memory::desc y;
  dnnl::memory::desc hwio;
  dnnl::memory::desc preferred;
  dnnl::memory::dims strides;
  dnnl::memory::dims gaps;  // between taps, which is how oneDNN counts dilation
  dnnl::memory::dims before;
  dnnl::memory::dims after;
};

// `convolve` takes (input, weights in `layout`, output).
Kernel with_packed_weights(const OneDnnCall& convolve, const Description& description,
                           const dnnl::memory::desc& layout, const std::shared_ptr<OneDnn>& onednn) {
  const OneDnnCall pack = OneDnnCall::reorder(onednn, description.hwio, layout);
  return {.run = [convolve](const Operands& o) { convolve.run({o.in(0), o.packed, o.out(0)}, o.scratch); },
          .scratch_bytes = std::max(convolve.scratch_bytes(), pack.scratch_bytes()),
          .pack = [pack](const Operands& o) { pack.run({o.in(1), o.packed}, o.scratch); },
          .packed_bytes = static_cast<int64_t>(layout.get_size())};
}

dnnl::memory::desc matrix_layout(int64_t rows, int64_t columns, bool transposed,
                                 Precision precision = Precision::kFp32) {
  return float_layout({rows, columns},
                      transposed ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab, precision);
}

// Both operands are first rounded to bf16; the GEMM is fp32.
Kernel bf16_matmul(const MatMul& op, MatMul::Sizes sizes, const std::shared_ptr<OneDnn>& onednn) {
  const auto [rows, depth, columns] = sizes;
  const dnnl::memory::desc a = matrix_layout(rows, depth, false, Precision::kBf16);
  const dnnl::memory::desc c = matrix_layout(rows, columns, false);
  const dnnl::matmul::primitive_desc gemm(onednn->engine(), a,
                                          matrix_layout(depth, columns, op.transpose_b, Precision::kBf16), c,
                                          OneDnn::attributes());
  const dnnl::memory::desc b = gemm.weights_desc();
  const OneDnnCall multiply(onednn, gemm, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  const OneDnnCall round_a = OneDnnCall::reorder(onednn, matrix_layout(rows, depth, op.transpose_a), a);
  const OneDnnCall round_b = OneDnnCall::reorder(onednn, matrix_layout(depth, columns, op.transpose_b), b);
  const int64_t a_bytes = round_up(static_cast<int64_t>(a.get_size()), kTensorAlignment);
  return {.run =
              [=](const Operands& o) {
                round_a.run({o.in(0), o.scratch}, o.scratch + a_bytes);
                multiply.run({o.scratch, o.packed, o.out(0)}, o.scratch + a_bytes);
              },
          .scratch_bytes = a_bytes + std::max({multiply.scratch_bytes(), round_a.scratch_bytes(),
                                               round_b.scratch_bytes()}),
          .pack = [round_b](const Operands& o) { round_b.run({o.in(1), o.packed}, o.scratch); },
          .packed_bytes = static_cast<int64_t>(b.get_size())};
}

}  // namespace

Kernel onednn_conv(const GeneralGeometry& geometry, const Context& context) {
  const std::shared_ptr<OneDnn>& onednn = context.onednn;
  const Description d(geometry, context.precision);
  const auto forward = d.forward(*onednn);
  const OneDnnCall convolve(
      onednn, forward,
      {{DNNL_ARG_SRC, d.x}, {DNNL_ARG_WEIGHTS, forward.weights_desc()}, {DNNL_ARG_DST, d.y}});
  return with_packed_weights(convolve, d, forward.weights_desc(), onednn);
}

Kernel onednn_conv_input_gradient(const GeneralGeometry& geometry, const Context& context) {
  const std::shared_ptr<OneDnn>& onednn = context.onednn;
  const Description d(geometry, context.precision);
  const dnnl::convolution_backward_data::primitive_desc backward(onednn->engine(), kDirect, d.x, d.preferred,
                                                                 d.y, d.strides, d.gaps, d.before, d.after,
                                                                 d.forward(*onednn), OneDnn::attributes());
  const OneDnnCall convolve(
      onednn, backward,
      {{DNNL_ARG_DIFF_DST, d.y}, {DNNL_ARG_WEIGHTS, backward.weights_desc()}, {DNNL_ARG_DIFF_SRC, d.x}});
  return with_packed_weights(convolve, d, backward.weights_desc(), onednn);
}

Kernel onednn_conv_weight_gradient(const GeneralGeometry& geometry, const Context& context) {
  const std::shared_ptr<OneDnn>& onednn = context.onednn;
  const Description d(geometry, context.precision);
  dnnl::convolution_backward_weights::primitive_desc backward(
      onednn->engine(), kDirect, d.x, float_layout(d.hwio.get_dims(), Tag::any), d.y, d.strides, d.gaps,
      d.before, d.after, d.forward(*onednn), OneDnn::attributes());
  while (overruns_onednn_gather(geometry) &&
         std::string_view(backward.impl_info_str()).find("1x1") != std::string_view::npos) {
    if (!backward.next_impl()) {
      throw dnnl::error(dnnl_unimplemented, "its only kernel is faulty for this shape");
    }
  }
  const dnnl::memory::desc layout = backward.diff_weights_desc();
  const OneDnnCall convolve(onednn, backward,
                            {{DNNL_ARG_SRC, d.x}, {DNNL_ARG_DIFF_DST, d.y}, {DNNL_ARG_DIFF_WEIGHTS, layout}});
  const OneDnnCall unpack = OneDnnCall::reorder(onednn, layout, d.hwio);
  const int64_t packed_bytes = round_up(static_cast<int64_t>(layout.get_size()), kTensorAlignment);
  return {.run =
              [=](const Operands& o) {
                convolve.run({o.in(0), o.in(1), o.scratch}, o.scratch + packed_bytes);
                unpack.run({o.scratch, o.out(0)}, o.scratch + packed_bytes);
              },
          .scratch_bytes = packed_bytes + std::max(convolve.scratch_bytes(), unpack.scratch_bytes())};
}

Kernel onednn_matmul(const MatMul& op, MatMul::Sizes sizes, const Context& context) {
  if (context.precision == Precision::kBf16) {
    return bf16_matmul(op, sizes, context.onednn);
  }
  const auto [rows, depth, columns] = sizes;
  const dnnl::memory::desc a = matrix_layout(rows, depth, op.transpose_a);
  const dnnl::memory::desc b = matrix_layout(depth, columns, op.transpose_b);
  const dnnl::memory::desc c = matrix_layout(rows, columns, false);
  const OneDnnCall multiply(
      context.onednn, dnnl::matmul::primitive_desc(context.onednn->engine(), a, b, c, OneDnn::attributes()),
      {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  return {.run = [multiply](const Operands& o) { multiply.run({o.in(0), o.in(1), o.out(0)}, o.scratch); },
          .scratch_bytes = multiply.scratch_bytes()};
}

}  // namespace cnnbench::engines::cpu
