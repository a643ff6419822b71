#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engines/cuda/device.h"
#include "engines/cuda/lowering/schedule.h"
#include "engines/cuda/transfers.h"
#include "engines/engine.h"
#include "engines/variable_table.h"
#include "graph/graph.h"

namespace cnnbench::engines::cuda {

// Times nodes by events in the compute stream, and tells an observer once they have run.
class KernelTimer {
 public:
  KernelTimer(Device& device, const Graph& graph, KernelObserver observer);

  // Around the queueing of one node's calls. Without a node, of those that pack the weights.
  void start(std::optional<size_t> node);
  void stop() { mark(); }
  // When the compute stream has finished.
  void report();

 private:
  void mark();

  Device& device_;
  const Graph& graph_;
  KernelObserver observer_;
  std::vector<std::string> layers_;
  std::vector<std::optional<size_t>> nodes_;
  std::vector<std::unique_ptr<Event>> events_;  // two for each of those
  std::chrono::steady_clock::time_point first_event_;
};

// Consecutive nodes, which are queued as one CUDA graph.
struct Segment {
  size_t first = 0;
  size_t end = 0;
  std::unique_ptr<Recording> recording;  // null if there is nothing to replay, or graphs are turned off
  std::unique_ptr<Event> done;
};

class CudaProgram final : public Program {
 public:
  CudaProgram(Plan plan, const Target& target, Device& device, Transfers& transfers,
              VariableTable& variables);

  void write(Value value, std::span<const std::byte> bytes) override;
  void read(Value value, std::span<std::byte> bytes) override;
  void run_gradients(const GradientReady& on_ready) override;
  void run_apply() override;
  void run_step() override;
  void observe(KernelObserver observer) override;

  // The rest is for a link, which queues the first phase itself: begin_gradients(), then each segment, and
  // once the last is done, end_phase().

  const Graph& graph() const { return plan_.graph; }
  std::byte* address(Value value) const;
  // One segment for each group, after which its values are final and no node but a CheckFinite reads them,
  // and one more for what is left of the first phase.
  std::vector<Segment> cut_after(const std::vector<std::vector<Value>>& groups);
  void begin_gradients();
  void queue(Segment& segment);
  void end_phase();

 private:
  void prime_libraries();
  Segment make_segment(size_t first, size_t end);
  void run_timed(std::optional<size_t> node, std::span<const Call> calls);
  void queue_apply();
  std::vector<size_t> last_uses() const;
  void announce_gradients(const GradientReady& on_ready);
  std::byte* port(Value value, size_t bytes) const;

  Plan plan_;
  Device& device_;
  Transfers& transfers_;
  VariableTable& variables_;
  bool records_;
  Memory arena_;
  Schedule schedule_;
  std::set<Value> own_variables_;
  std::set<Value> ports_;

  std::unique_ptr<Recording> packing_;
  std::optional<uint64_t> packed_version_;
  Segment gradients_;
  Segment apply_;
  // Made when gradients are first to be announced.
  std::vector<std::vector<Value>> announced_;
  std::vector<Segment> announcing_;
  std::optional<KernelTimer> timer_;
};

// Defined in link.cpp. Compact all-reduces travel in `short_type`.
std::unique_ptr<DeviceLink> make_link(Device& device, Transfers& transfers, const ReplicaGroup& group,
                                      Precision short_type);

}  // namespace cnnbench::engines::cuda
