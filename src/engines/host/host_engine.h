#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/arena.h"
#include "engines/engine.h"
#include "engines/host/kernel.h"
#include "engines/variable_table.h"

namespace cnnbench::engines {

// Everything about a program that is decided before memory is allocated.
struct HostPlan {
  HostPlan(Graph optimized, std::vector<Kernel> node_kernels, Reuse reuse,
           std::vector<std::vector<Kernel>> of_other_streams = {});

  // Where a node's packed weights lie in the arena.
  int64_t packed_offset(size_t node) const;

  Graph graph;
  std::vector<Kernel> kernels;    // by node
  std::vector<bool> packed_once;  // by node: its packed weights are kept from step to step
  // A stream is a thread that takes parts of a split batch through the loop alone. The first has the loop's
  // kernels above, and these are the others'.
  std::vector<std::vector<Kernel>> other_streams;
  MemoryPlan memory;
};

// To the address sanitizer a program's arena is one block, in which a kernel could overrun a tensor unseen.
// This closes the arena, and opens to each kernel only what its node and its partners own. Inputs, outputs
// and gradients stay open, since callers use them at any time. Without that sanitizer it does nothing.
class TensorFence {
 public:
  TensorFence(const HostPlan& plan, const std::byte* arena);
  ~TensorFence();
  TensorFence(const TensorFence&) = delete;
  TensorFence& operator=(const TensorFence&) = delete;

  // Closes what the last call opened.
  void open_only(size_t node);

 private:
  using Memory = std::span<const std::byte>;

  Memory arena_;
  std::vector<std::vector<Memory>> owned_;  // by node
  std::span<const Memory> open_;
};

// A flat list of kernel calls over one arena.
class HostProgram final : public Program {
 public:
  HostProgram(HostPlan plan, VariableTable& variables, ThreadPool& pool);

  void write(Value value, std::span<const std::byte> bytes) override;
  void read(Value value, std::span<std::byte> bytes) override;
  std::span<float> in_host_memory(Value value) override;
  void run_gradients(const GradientReady& on_ready) override;
  void run_apply() override;
  void observe(KernelObserver observer) override { observer_ = std::move(observer); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Call {
    size_t node = 0;
    Kernel kernel;
    Operands operands;
    bool packed_once = false;
    bool writes_variables = false;
    std::vector<Value> finished_gradients;
    // For an observer.
    std::string name;
    std::string shapes;
    Phase phase = Phase::kForward;
    std::string window;
    std::string layer;
    double flops = 0;
    int64_t bytes = 0;
  };
  // What callers may reach of a value.
  struct Port {
    std::byte* address = nullptr;
    size_t bytes = 0;
    bool is_variable = false;
  };

  const Port& port(Value value, size_t bytes) const;
  // The loop's calls, on a stream's own memory.
  struct alignas(64) Stream {
    std::vector<Call> calls;
    int64_t part = 0;
  };

  void add_streams(HostPlan& plan);
  void run(const Call& call, bool repack);
  void run_streams(bool repack);
  void report(const Call& call, Clock::time_point start, Clock::time_point end) const;
  void copy(std::byte* to, const std::byte* from, size_t bytes);

  VariableTable& variables_;
  ThreadPool& pool_;
  Arena arena_;
  TensorFence fence_;
  std::vector<Port> ports_;  // by Value::id
  std::vector<Call> gradient_calls_;
  std::vector<Call> apply_calls_;
  Range loop_;                   // of gradient_calls_, which run once for each part of the batch
  std::vector<Stream> streams_;  // none if all threads share each part
  int64_t parts_ = 1;
  int64_t part_ = 0;
  KernelObserver observer_;
  std::optional<uint64_t> packed_version_;  // of the variables, when weights were last packed
};

// What engines that work in ordinary memory share. They differ in their passes and their kernels.
class HostEngine : public Engine {
 public:
  int64_t bytes_needed(const Graph& graph) const final;
  using Engine::compile;
  std::unique_ptr<Program> compile(const CompileRequest& request) final;

 protected:
  HostEngine(ThreadPool& pool, Reuse reuse) : pool_(pool), reuse_(reuse) {}

  ThreadPool& pool() const { return pool_; }
  // Whether each thread takes whole parts of the graph's split batch. No thread then waits for another
  // between layers, or reads what another has written.
  bool runs_streams(const Graph& graph) const;

 private:
  virtual void optimize(Graph& graph) const = 0;
  virtual Kernel make_kernel(const Site& site) const = 0;

  HostPlan plan(Graph graph) const;

  ThreadPool& pool_;
  mutable std::deque<ThreadPool> stream_pools_;  // of one thread each, made when first needed
  Reuse reuse_;
  VariableTable variables_;
};

}  // namespace cnnbench::engines
