#include <algorithm>
#include <string_view>

#include "engines/cpu/onednn.h"
#include "engines/cpu/products/algorithms.h"
#include "engines/onednn_faults.h"

namespace cnnbench::cpu {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr dnnl::algorithm kDirect = dnnl::algorithm::convolution_direct;

// A convolution in oneDNN's terms. Images stay NHWC, which beats its blocked layouts and needs no conversion;
// weights go to whichever layout each primitive prefers.
struct Description {
  Description(const ConvGeometry& g, Precision precision)
      : x(float_layout({g.batch, g.in_channels, g.window.rows.input, g.window.columns.input}, Tag::nhwc,
                       precision)),
        y(float_layout({g.batch, g.out_channels, g.window.rows.output(), g.window.columns.output()},
                       Tag::nhwc, precision)),
        hwio(float_layout({g.out_channels, g.in_channels, g.window.rows.size, g.window.columns.size},
                          Tag::hwio)),
        preferred(float_layout(hwio.get_dims(), Tag::any, precision)),
        strides{g.window.rows.stride, g.window.columns.stride},
        before{g.window.rows.pad_before, g.window.columns.pad_before},
        after{g.window.rows.pad_after, g.window.columns.pad_after} {}

  dnnl::convolution_forward::primitive_desc forward(const OneDnn& onednn) const {
    return {onednn.engine(), dnnl::prop_kind::forward_training,
            kDirect,         x,
            preferred,       y,
            strides,         before,
            after,           OneDnn::attributes()};
  }

  dnnl::memory::desc x;
  dnnl::memory::desc y;
  dnnl::memory::desc hwio;
  dnnl::memory::desc preferred;
  dnnl::memory::dims strides;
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

}  // namespace

Kernel onednn_conv(const ConvGeometry& geometry, const Context& context) {
  const std::shared_ptr<OneDnn>& onednn = context.onednn;
  const Description d(geometry, context.precision);
  const auto forward = d.forward(*onednn);
  const OneDnnCall convolve(
      onednn, forward,
      {{DNNL_ARG_SRC, d.x}, {DNNL_ARG_WEIGHTS, forward.weights_desc()}, {DNNL_ARG_DST, d.y}});
  return with_packed_weights(convolve, d, forward.weights_desc(), onednn);
}

Kernel onednn_conv_input_gradient(const ConvGeometry& geometry, const Context& context) {
  const std::shared_ptr<OneDnn>& onednn = context.onednn;
  const Description d(geometry, context.precision);
  const dnnl::convolution_backward_data::primitive_desc backward(onednn->engine(), kDirect, d.x, d.preferred,
                                                                 d.y, d.strides, d.before, d.after,
                                                                 d.forward(*onednn), OneDnn::attributes());
  const OneDnnCall convolve(
      onednn, backward,
      {{DNNL_ARG_DIFF_DST, d.y}, {DNNL_ARG_WEIGHTS, backward.weights_desc()}, {DNNL_ARG_DIFF_SRC, d.x}});
  return with_packed_weights(convolve, d, backward.weights_desc(), onednn);
}

Kernel onednn_conv_kernel_gradient(const ConvGeometry& geometry, const Context& context) {
  const std::shared_ptr<OneDnn>& onednn = context.onednn;
  const Description d(geometry, context.precision);
  dnnl::convolution_backward_weights::primitive_desc backward(
      onednn->engine(), kDirect, d.x, float_layout(d.hwio.get_dims(), Tag::any), d.y, d.strides, d.before,
      d.after, d.forward(*onednn), OneDnn::attributes());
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

}  // namespace cnnbench::cpu
