#include "engines/cuda/lowering/ops.h"
#include "engines/cuda/lowering/products.h"

namespace cnnbench::cuda {
namespace {

// Between images and their flattened form.
void reshape(DataFormat format, const Shape& images, bool flattens, Site& site) {
  const Rows image_rows = flattens ? site.in(0) : site.out();
  Rows flat = flattens ? site.out() : site.in(0);
  if (format == DataFormat::kNhwc) {
    flat.pitch = images.channels();
    if (flat.data != image_rows.data) {
      site.add(flattens ? site.copying(image_rows, flat, images) : site.copying(flat, image_rows, images));
    }
    return;
  }
  flat.pitch = images[1] * images[2];
  const Extent pixels{.channels = to_int(flat.pitch)};
  TransposeTiles kernel;
  kernel.embedding = {.plain = pixels, .padded = pixels};
  kernel.columns = kernel.padded_columns = to_int(images.channels());
  kernel.plain = image_rows;
  kernel.transposed = flat;
  kernel.back = !flattens;
  site.add(transposing(kernel, images[0]));
}

}  // namespace

void lower(const MatMul& op, Site& site) {
  const RowProduct product{.transpose_a = op.transpose_a, .transpose_b = op.transpose_b};
  const MatmulProblem problem = matmul_problem(product, site);
  std::vector<Candidate> candidates;
  add_candidates(candidates, "gemm", problem, site);
  call_matmul(product, choose_product(candidates, problem, site).algorithm, site);
}

void lower(const Flatten& op, Site& site) { reshape(op.format, site.input_shape(0), true, site); }

void lower(const Unflatten& op, Site& site) { reshape(op.format, op.images, false, site); }

}  // namespace cnnbench::cuda
