#include "engines/cpu/kernels.h"
#include "engines/cpu/onednn.h"
#include "engines/cpu/rows.h"

namespace cnnbench::cpu {
namespace {

enum class Towards : uint8_t { kFlat, kImages };

Kernel flattening_kernel(const Context& context, const Shape& images, DataFormat format, Towards towards) {
  if (format == DataFormat::kNhwc) {
    return {.run =
                [elements = images.elements(), &pool = context.pool](const Operands& o) {
                  run_copy(pool, Rows::of(o.in(0), 1), {elements, 1}, Rows::of(o.out(0), 1));
                },
            .overwrites = elementwise_overwrites(context.node, {0})};
  }
  const dnnl::memory::dims sizes = {images[0], images[3], images[1], images[2]};
  const dnnl::memory::desc nhwc = float_layout(sizes, dnnl::memory::format_tag::nhwc);
  const dnnl::memory::desc nchw = float_layout(sizes, dnnl::memory::format_tag::nchw);
  const OneDnnCall transpose = towards == Towards::kFlat ? OneDnnCall::reorder(context.onednn, nhwc, nchw)
                                                         : OneDnnCall::reorder(context.onednn, nchw, nhwc);
  return {.run = [transpose](const Operands& o) { transpose.run({o.in(0), o.out(0)}, o.scratch); },
          .scratch_bytes = transpose.scratch_bytes()};
}

}  // namespace

Kernel make_kernel(const Flatten& op, const Context& context) {
  return flattening_kernel(context, context.input_shape(0), op.format, Towards::kFlat);
}

Kernel make_kernel(const Unflatten& op, const Context& context) {
  return flattening_kernel(context, op.images, op.format, Towards::kImages);
}

}  // namespace cnnbench::cpu
