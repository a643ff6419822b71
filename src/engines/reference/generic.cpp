#include <algorithm>
#include <cmath>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::reference {

void run(const Mapping& work, const Call& call) {
  const float* b = call.in(call.inputs.size() - 1);
  for (int64_t i = 0; i < work.outputs; ++i) {
    call.out(0)[i] =
        static_cast<float>(work.formula(double{call.in(0)[work.a.offset(i)]}, double{b[work.b.offset(i)]}));
  }
}

void run(const Contraction& work, const Call& call) {
  for (int64_t i = 0; i < work.outputs; ++i) {
    const float* a = call.in(0) + work.a.kept.offset(i);
    const float* b = call.in(call.inputs.size() - 1) + work.b.kept.offset(i);
    double sum = 0;
    for (int64_t j = 0; j < work.terms; ++j) {
      sum += double{a[work.a.summed.offset(j)]} * (work.multiplies ? b[work.b.summed.offset(j)] : 1);
    }
    call.out(0)[i] = static_cast<float>(sum * work.factor);
  }
}

void run(const Constant& op, const Call& call) { std::ranges::copy(*op.values, call.out(0)); }

void run(const Gather& /*op*/, const Call& call) {
  const int64_t rows = call.shape(0)[0];
  const int64_t width = call.shape(0).elements() / rows;
  for (int64_t i = 0, elements = call.output_shapes[0].elements(); i < elements; ++i) {
    const int64_t row = call.in<int32_t>(1)[i / width];
    call.out(0)[i] = row >= 0 && row < rows ? call.in(0)[row * width + i % width] : NAN;
  }
}

void run(const GatherGradient& op, const Call& call) {
  const int64_t width = op.table.elements() / op.table[0];
  std::vector<double> sums(op.table.elements());
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    if (const int64_t row = call.in<int32_t>(1)[i / width]; row >= 0 && row < op.table[0]) {
      sums[row * width + i % width] += call.in(0)[i];
    }
  }
  std::ranges::copy(sums, call.out(0));
}

}  // namespace cnnbench::reference
