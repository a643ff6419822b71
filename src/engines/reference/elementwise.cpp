#include <algorithm>
#include <cmath>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::engines::reference {
namespace {

template <typename Formula>
void fill_output(const Call& call, const Formula& value_at) {
  for (int64_t i = 0, elements = call.output_shapes[0].elements(); i < elements; ++i) {
    call.out(0)[i] = value_at(i);
  }
}

}  // namespace

void run(const Fill& op, const Call& call) {
  fill_output(call, [&](int64_t /*i*/) { return op.value; });
}

void run(const Copy& /*op*/, const Call& call) {
  fill_output(call, [&](int64_t i) { return call.in(0)[i]; });
}

void run(const TakeExamples& /*op*/, const Call& call) {
  const int64_t first = *call.part * call.output_shapes[0].elements();
  fill_output(call, [&](int64_t i) { return call.in(0)[first + i]; });
}

void run(const PutExamples& /*op*/, const Call& call) {
  const int64_t elements = call.shape(0).elements();
  std::copy_n(call.in(0), elements, call.out(0) + *call.part * elements);
}

void run(const Dropout& op, const Call& call) {
  const Dropout::Mask mask = op.mask(call.in<int32_t>(1));
  const int64_t shared = op.elements_per_draw(call.shape(0));
  fill_output(call, [&](int64_t i) { return call.in(0)[i] * mask.factor(i / shared); });
}

void run(const Add& /*op*/, const Call& call) {
  fill_output(call, [&](int64_t i) { return call.in(0)[i] + call.in(1)[i]; });
}

void run(const BiasAdd& /*op*/, const Call& call) {
  const int64_t channels = call.shape(0).channels();
  fill_output(call, [&](int64_t i) { return call.in(0)[i] + call.in(1)[i % channels]; });
}

void run(const Relu& op, const Call& call) {
  fill_output(call, [&](int64_t i) { return static_cast<float>(activate(op, call.in(0)[i])); });
}

void run(const ReluGradient& op, const Call& call) {
  fill_output(call, [&](int64_t i) { return passes_gradient(op.relu, call.in(1)[i]) ? call.in(0)[i] : 0; });
}

void run(const SumRows& /*op*/, const Call& call) {
  const int64_t channels = call.shape(0).channels();
  std::vector<double> sums(channels);
  for (int64_t i = 0, elements = call.shape(0).elements(); i < elements; ++i) {
    sums[i % channels] += call.in(0)[i];
  }
  std::ranges::copy(sums, call.out(0));
}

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
    double sum = work.maximum ? a[0] : 0;
    for (int64_t j = 0; j < work.terms; ++j) {
      const double term =
          double{a[work.a.summed.offset(j)]} * (work.multiplies ? b[work.b.summed.offset(j)] : 1);
      sum = !work.maximum ? sum + term : term > sum || std::isnan(term) ? term : sum;
    }
    call.out(0)[i] = static_cast<float>(sum * work.factor);
  }
}

void run(const Resample& op, const Call& call) {
  const Resample::Taps& taps = *op.taps;
  const int64_t inner = op.inner_elements(call.shape(0));
  fill_output(call, [&](int64_t i) {
    const int64_t position = i / inner % taps.outputs();
    const float* x = call.in(0) + i / inner / taps.outputs() * taps.inputs * inner + i % inner;
    double sum = 0;
    for (int32_t tap = taps.starts[position]; tap < taps.starts[position + 1]; ++tap) {
      sum += double{taps.weights[tap]} * x[taps.sources[tap] * inner];
    }
    return static_cast<float>(sum);
  });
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

}  // namespace cnnbench::engines::reference
