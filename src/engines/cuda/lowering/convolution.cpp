#include "base/text.h"
#include "engines/cuda/lowering/conv_layout.h"
#include "engines/cuda/lowering/ops.h"
#include "engines/cuda/pass_names.h"

namespace cnnbench::engines::cuda {
namespace {

using ConvResult = ConvProblem::Result;

// Stages whatever cuDNN cannot take as it is.
class CudnnConv {
 public:
  CudnnConv(const ConvLayout& layout, const Algorithm& algorithm, Site& site)
      : layout_(layout),
        site_(site),
        call_{{.algorithm = algorithm, .workspace = site.scratch(algorithm.workspace_bytes)},
              layout.problem} {}

  void lower() {
    switch (layout_.problem.result) {
      case ConvResult::kOutput:
        call_.input = read_images(0, layout_.input);
        call_.kernel = read_kernel();
        write_images(call_.output, layout_.output);
        break;
      case ConvResult::kInputGradient:
        call_.output = read_images(0, layout_.output);
        call_.kernel = read_kernel();
        write_images(call_.input, layout_.input);
        break;
      case ConvResult::kWeightGradient:
        call_.input = read_images(0, layout_.input);
        call_.output = read_images(1, layout_.output);
        call_.kernel = site_.scratch(kernel_bytes());
        call_on_each_part();
        site_.add(transposing_kernel(site_.out(), call_.kernel, true));
        break;
    }
  }

 private:
  Precision type() const { return layout_.problem.type; }
  int64_t part_bytes(const Embedding& images) const {
    return layout_.problem.batch * elements_of(images.padded) * bytes_of(type());
  }
  int64_t kernel_bytes() const {
    return layout_.problem.out_channels * elements_of(layout_.kernel.padded) * bytes_of(type());
  }
  bool is_ready(const Rows& rows, const Embedding& images) const {
    return rows.type == type() && is_trivial(images);
  }
  Rows stage(const Embedding& images) {
    return {site_.scratch(layout_.parts * part_bytes(images)), images.padded.channels, type()};
  }

  std::byte* read_images(size_t input, const Embedding& images) {
    if (is_ready(site_.in(input), images)) {
      return site_.in(input).data;
    }
    PadImages kernel;
    kernel.embedding = images;
    kernel.plain = site_.in(input);
    kernel.padded = stage(images);
    const auto& [height, width, channels] = images.padded;
    site_.sweep(kernel, {site_.input_shape(input)[0], height, width, channels}, {kernel.padded});
    return kernel.padded.data;
  }

  Launch transposing_kernel(Rows plain, std::byte* packed, bool back) const {
    TransposeTiles kernel;
    kernel.embedding = layout_.kernel;
    kernel.columns = layout_.output.plain.channels;
    kernel.padded_columns = layout_.output.padded.channels;
    kernel.plain = plain;
    kernel.transposed = {packed, elements_of(layout_.kernel.padded), type()};
    kernel.back = back;
    return transposing(kernel, 1);
  }

  std::byte* read_kernel() {
    return site_.copy_of(
        site_.node().inputs[1],
        formatted("OHWI folded by {} in {} groups", layout_.kernel.fold, layout_.problem.groups),
        kernel_bytes(), [&](std::byte* copy) { return transposing_kernel(site_.in(1), copy, false); });
  }

  void write_images(std::byte*& result, const Embedding& images) {
    const Rows out = site_.out();
    const Rows addend = site_.addend();
    site_.may_overwrite(0, site_.node().epilogue.addend);
    if (is_ready(out, images)) {
      result = out.data;
      call_.adds_to_result = addend.data == out.data;
      call_on_each_part();
      if (addend.data != nullptr && !call_.adds_to_result) {
        site_.add(site_.copying(out, out, site_.output_shape(), addend));
      }
      return;
    }
    CropImages kernel;
    kernel.embedding = images;
    kernel.padded = stage(images);
    kernel.addend = addend;
    kernel.plain = out;
    result = kernel.padded.data;
    call_on_each_part();
    site_.sweep(kernel, site_.output_shape(), {});
  }

  void call_on_each_part() {
    ConvCall call = call_;
    for (int64_t part = 0; part < layout_.parts; ++part) {
      site_.add(call);
      call.input += part_bytes(layout_.input);
      call.output += part_bytes(layout_.output);
      call.adds_to_result |= layout_.problem.result == ConvResult::kWeightGradient;
    }
  }

  const ConvLayout& layout_;
  Site& site_;
  ConvCall call_;
};

// Then HWIO is a matrix as it stands, and the kernel's gradient comes out in fp32.
bool is_plain_product(const GeneralGeometry& geometry, const ConvLayout& layout) {
  const auto& [rows, columns] = geometry.window;
  return geometry.groups == 1 && geometry.window.cells() == 1 && rows.stride == 1 && columns.stride == 1 &&
         geometry.input_shape().rows() == geometry.output_shape().rows() && layout.parts == 1 &&
         is_trivial(layout.input) && is_trivial(layout.output);
}

void lower_convolution(const GeneralGeometry& geometry, ConvResult result, Site& site) {
  ConvLayout layout = conv_layout(geometry, site.target());
  layout.problem.result = result;
  const RowGemm product{.transpose_a = result == ConvResult::kWeightGradient,
                        .transpose_b = result == ConvResult::kInputGradient};
  std::vector<Candidate> candidates;
  if (site.target().runs(kGemm) && is_plain_product(geometry, layout)) {
    add_candidates(candidates, "gemm", matmul_problem(product, site), site);
  }
  add_candidates(candidates, "cudnn", layout.problem, site);
  const Candidate chosen = choose_algorithm(candidates, layout.problem, site);
  if (chosen.library == "gemm") {
    call_matmul(product, chosen.algorithm, site);
  } else {
    CudnnConv(layout, chosen.algorithm, site).lower();
  }
}

void lower_convolution(const ConvGeometry& plain, ConvResult result, Site& site) {
  lower_convolution(GeneralGeometry{.batch = plain.batch,
                                    .in_channels = plain.in_channels,
                                    .out_channels = plain.out_channels,
                                    .window = plain.window},
                    result, site);
}

}  // namespace

void lower(const Conv& op, Site& site) { lower_convolution(op.geometry, ConvResult::kOutput, site); }

void lower(const ConvInputGradient& op, Site& site) {
  lower_convolution(op.geometry, ConvResult::kInputGradient, site);
}

void lower(const ConvWeightGradient& op, Site& site) {
  lower_convolution(op.geometry, ConvResult::kWeightGradient, site);
}

void lower(const GeneralConv& op, Site& site) { lower_convolution(op.geometry, ConvResult::kOutput, site); }

void lower(const GeneralInputGradient& op, Site& site) {
  lower_convolution(op.geometry, ConvResult::kInputGradient, site);
}

void lower(const GeneralWeightGradient& op, Site& site) {
  lower_convolution(op.geometry, ConvResult::kWeightGradient, site);
}

}  // namespace cnnbench::engines::cuda
