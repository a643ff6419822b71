#include "base/error.h"
#include "base/text.h"
#include "engines/cuda/lowering/ops.h"
#include "engines/cuda/pass_names.h"

namespace cnnbench::engines::cuda {
namespace {

// A row-major matrix is its own transpose in cuBLAS's order. One of another type is staged, with rows that
// suit the tensor cores.
Matrix operand_matrix(size_t input, bool transposed, int64_t batch, const Site& site) {
  const Shape& shape = site.input_shape(input);
  const Precision type = site.target().precision;
  return {
      .rows = shape.channels(),
      .columns = shape.rows() / batch,
      .pitch = site.in(input).type == type ? shape.channels() : round_up(shape.channels(), lanes_of(type)),
      .type = type,
      .transposed = transposed};
}

const std::byte* operand_data(size_t input, const Matrix& matrix, Site& site) {
  const Rows source = site.in(input);
  if (source.type == matrix.type) {
    return source.data;
  }
  return site.copy_of(
      site.node().inputs[input], "rows",
      site.input_shape(input).rows() * matrix.pitch * bytes_of(matrix.type), [&](std::byte* copy) {
        return site.copying(source, {copy, matrix.pitch, matrix.type}, site.input_shape(input));
      });
}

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

void add_candidates(std::vector<Candidate>& candidates, const std::string& library, const Problem& problem,
                    const Site& site) {
  for (const Algorithm& algorithm : site.target().algorithms(problem)) {
    candidates.push_back({library, algorithm});
  }
}

Candidate choose_algorithm(const std::vector<Candidate>& candidates, const Problem& problem, Site& site) {
  if (candidates.empty()) {
    throw RunError(formatted("{} have no algorithm for {}. Raise --gpu_workspace_mb, or lower --batch_size.",
                             site.target().device.libraries, describe(problem)));
  }
  return site.choose(describe(problem) + (site.node().epilogue.addend ? ", with an add" : ""), candidates);
}

// Since (A * B)' = B' * A', cuBLAS gets the operands the other way round.
MatmulProblem matmul_problem(RowGemm product, const Site& site) {
  const Shape& result = site.output_shape();
  return {.a = operand_matrix(1, product.transpose_b, product.batch, site),
          .b = operand_matrix(0, product.transpose_a, product.batch, site),
          .result = {.rows = result.channels(),
                     .columns = result.rows() / product.batch,
                     .pitch = result.channels(),
                     .type = site.out().type},
          .tf32 = site.target().tf32,
          .batch = to_int(product.batch)};
}

void call_matmul(RowGemm product, const Algorithm& algorithm, Site& site) {
  MatmulCall call{{.algorithm = algorithm, .workspace = site.scratch(algorithm.workspace_bytes)},
                  matmul_problem(product, site)};
  call.a = operand_data(1, call.problem.a, site);
  call.b = operand_data(0, call.problem.b, site);
  call.result = site.out().data;
  const Rows addend = site.addend();
  if (addend.type == site.out().type) {
    call.addend = addend.data;
    site.may_overwrite(0, site.node().epilogue.addend);
  }
  site.add(call);
  if (addend.data != call.addend) {
    site.add(site.copying(site.out(), site.out(), site.output_shape(), addend));
  }
}

Launch transposing(TransposeTiles kernel, int64_t matrices) {
  kernel.tap_tiles = to_int(divide_up(kernel.transposed.pitch, TransposeTiles::kTile));
  kernel.column_tiles = to_int(divide_up(kernel.padded_columns, TransposeTiles::kTile));
  return {.kernel = kernel, .blocks = to_int(matrices * kernel.tap_tiles * kernel.column_tiles)};
}

void lower(const MatMul& op, Site& site) {
  const RowGemm product{.transpose_a = op.transpose_a, .transpose_b = op.transpose_b};
  const MatmulProblem problem = matmul_problem(product, site);
  std::vector<Candidate> candidates;
  add_candidates(candidates, "gemm", problem, site);
  call_matmul(product, choose_algorithm(candidates, problem, site).algorithm, site);
}

void lower(const BatchMatMul& op, Site& site) {
  const Shape& result = site.output_shape();
  const RowGemm product{.transpose_a = op.each.transpose_a,
                        .transpose_b = op.each.transpose_b,
                        .batch = result.rows() / result[result.rank() - 2]};
  const MatmulProblem problem = matmul_problem(product, site);
  std::vector<Candidate> candidates;
  if (site.target().runs(kGemm)) {
    add_candidates(candidates, "gemm", problem, site);
  }
  if (candidates.empty()) {
    lower(op.contraction(site.graph().types(site.node().inputs)), site);
  } else {
    call_matmul(product, choose_algorithm(candidates, problem, site).algorithm, site);
  }
}

void lower(const Flatten& op, Site& site) { reshape(op.format, site.input_shape(0), true, site); }

void lower(const Unflatten& op, Site& site) { reshape(op.format, op.images, false, site); }

}  // namespace cnnbench::engines::cuda
