#include "training/updates/summed_pass.h"

#include "base/clock.h"

namespace cnnbench {

SummedPass::SummedPass(Gradients& gradients, Team team, const SumOptions& options, UpdateTimes& times)
    : gradients_(gradients),
      team_(team),
      times_(times),
      sum_(make_gradient_sum(team, options, gradients.elements())) {
  for (const Bucket& bucket : sum_->buckets()) {
    times.buckets.push_back({.bytes = bucket.elements * element_bytes(options.wire)});
  }
}

void SummedPass::run(Progress& summed, std::vector<Chore> chores, Transport* used_by_chores) {
  const std::vector<Bucket>& buckets = sum_->buckets();
  const Tensors& tensors = gradients_.tensors();
  Progress ready;
  Stopwatch since_pass;
  const auto compute = [&] {
    gradients_.compute(ready, buckets, times_);
    since_pass = {};
  };
  const auto add_up = [&] {
    // Buckets may cut a tensor, so one is final only once the elements that are summed have passed its end.
    size_t final_tensors = 0;
    int64_t spare_elements = 0;
    for (size_t index = 0; index < buckets.size() && ready.wait_for(buckets[index].tensors_needed); ++index) {
      sum_->sum(index, tensors);
      spare_elements += buckets[index].elements;
      while (final_tensors < tensors.size() && spare_elements >= std::ssize(tensors[final_tensors])) {
        spare_elements -= std::ssize(tensors[final_tensors++]);
      }
      summed.reach(final_tensors);
    }
  };
  chores.insert(chores.begin(), {compute, add_up});
  run_alongside(chores, [&](const std::string& reason) {
    ready.abandon();
    summed.abandon();
    for (Transport* transport : {used_by_chores, team_.processes, team_.replicas}) {
      if (transport != nullptr) {
        transport->fail(reason);
      }
    }
  });
  times_.waiting_seconds += since_pass.seconds();
}

}  // namespace cnnbench
