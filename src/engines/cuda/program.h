#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "engines/cuda/kernel_timer.h"
#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/transfers.h"
#include "engines/cuda/variables.h"
#include "engines/engine.h"

namespace cnnbench::cuda {

// Consecutive nodes, which are queued as one CUDA graph.
struct Stretch {
  size_t first = 0;
  size_t end = 0;
  std::unique_ptr<Recording> recording;  // null if there is nothing to replay, or graphs are turned off
  std::unique_ptr<Event> done;
};

class CudaProgram final : public Program {
 public:
  CudaProgram(Plan plan, const Target& target, Device& device, Transfers& transfers, Variables& variables);

  void write(Value value, std::span<const std::byte> bytes) override;
  void read(Value value, std::span<std::byte> bytes) override;
  void run_gradients(const GradientReady& on_ready) override;
  void run_apply() override;
  void run_step() override;
  void observe(KernelObserver observer) override;

  // The rest is for a link, which queues the first phase itself: begin_gradients(), then each stretch, and
  // once the last is done, end_phase().

  const Graph& graph() const { return plan_.graph; }
  std::byte* address(Value value) const;
  // One stretch for each group, after which its values are final and no node but a CheckFinite reads them,
  // and one more for what is left of the first phase.
  std::vector<Stretch> cut_after(const std::vector<std::vector<Value>>& groups);
  void begin_gradients();
  void queue(Stretch& stretch);
  void end_phase();

 private:
  void prime_libraries();
  Stretch make_stretch(size_t first, size_t end);
  void run_timed(std::optional<size_t> node, std::span<const Call> calls);
  void queue_apply();
  std::vector<size_t> last_uses() const;
  void announce_gradients(const GradientReady& on_ready);
  std::byte* port(Value value, size_t bytes) const;

  Plan plan_;
  Device& device_;
  Transfers& transfers_;
  Variables& variables_;
  bool records_;
  Memory arena_;
  Schedule schedule_;
  std::set<Value> own_variables_;
  std::set<Value> ports_;

  std::unique_ptr<Recording> packing_;
  std::optional<uint64_t> packed_version_;
  Stretch gradients_;
  Stretch apply_;
  // Made when gradients are first to be announced.
  std::vector<std::vector<Value>> announced_;
  std::vector<Stretch> announcing_;
  std::optional<KernelTimer> timer_;
};

}  // namespace cnnbench::cuda
