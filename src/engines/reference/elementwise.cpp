#include <algorithm>
#include <vector>

#include "engines/reference/ops.h"

namespace cnnbench::reference {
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

}  // namespace cnnbench::reference
