#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engines/cuda/lowering/schedule.h"
#include "graph/graph.h"
#include "graph/window.h"

namespace cnnbench::engines::cuda {

struct ReluBits {
  const uint8_t* data = nullptr;
  Packing packing = Packing::kSingle;  // of the kernel that wrote them
};

// What the nodes of one lowering share.
struct Lowering {
  const Graph& graph;
  const Target& target;
  std::byte* lasting = nullptr;
  Uses uses{graph};
  int64_t lasting_bytes = 0;
  Schedule schedule;
  std::vector<NodeMemory> needs;
  std::map<std::string, Layer> layers;
  std::map<std::pair<Value, std::string>, std::byte*> packed;  // by variable and layout
  std::map<size_t, NormCall> norm_gradients;                   // by node, those that cuDNN has to take
  std::vector<std::pair<size_t, Value>> extra_reads;           // of nodes, beyond what the graph says
  std::map<Value, ReluBits> relu_bits;                         // by the ReLU's output
  std::map<Value, Affine> deferred_norms;                      // by their output, which is never written
  std::set<size_t> done_early;                                 // nodes whose work an earlier one has taken
};

// One way to run a layer.
struct Candidate {
  std::string library;
  Algorithm algorithm;
};

// One node while it is lowered.
class Site {
 public:
  Site(Lowering& lowering, size_t index, std::byte* scratch)
      : lowering_(lowering), index_(index), scratch_(scratch) {}

  Lowering& lowering() const { return lowering_; }
  const Graph& graph() const { return lowering_.graph; }
  const Target& target() const { return lowering_.target; }
  size_t index() const { return index_; }
  const Node& node() const { return graph().nodes()[index_]; }
  const Shape& input_shape(size_t input) const { return graph().shape(node().inputs.at(input)); }
  const Shape& output_shape() const { return graph().shape(node().outputs.at(0)); }

  Rows rows(Value value) const;
  Rows in(size_t input) const { return rows(node().inputs.at(input)); }
  Rows out(size_t output = 0) const { return rows(node().outputs.at(output)); }
  Rows addend() const { return node().epilogue.addend ? rows(*node().epilogue.addend) : Rows(); }
  float* floats(Value value) const { return reinterpret_cast<float*>(rows(value).data); }
  float* in_floats(size_t input) const { return floats(node().inputs.at(input)); }
  float* out_floats(size_t output) const { return floats(node().outputs.at(output)); }

  // Memory while the node runs, and for good.
  std::byte* scratch(int64_t bytes);
  float* scratch_floats(int64_t count) { return reinterpret_cast<float*>(scratch(4 * count)); }
  std::byte* lasting(int64_t bytes);
  std::byte* constant(std::span<const std::byte> bytes);  // a lasting copy on the device
  // Room for a copy of `value`, which `fill` makes the call to write. A variable's copy is made only when
  // that has changed, and is shared by all nodes that name the same layout.
  std::byte* copy_of(Value value, const std::string& layout, int64_t bytes,
                     const std::function<Call(std::byte*)>& fill);

  // The output may lie over that input or the addend, since each element is read before it is written.
  void may_overwrite(size_t output, std::optional<Value> input);

  // The measured one, or else the first that is not among the disabled passes, where checks put kernels to
  // reach the others. `partner` is another node that the choice binds.
  Candidate choose(const std::string& layer, const std::vector<Candidate>& candidates,
                   std::optional<size_t> partner = {});

  void add(const Call& call) { lowering_.schedule.calls[index_].push_back(call); }
  // With a thread for each of `threads`.
  template <typename Kernel>
  void launch(const Kernel& kernel, int64_t threads) {
    add(Launch{.kernel = kernel, .blocks = divide_up(threads, kBlockThreads)});
  }

  // Fills in the kernel's sweep over a tensor of that shape. It is wide if `tensors` all allow that.
  template <typename Kernel>
  Launch swept(Kernel& kernel, const Shape& shape, std::initializer_list<Rows> tensors) const {
    const Packing packing = Kernel::kHasWideForms ? common_packing(shape, tensors) : Packing::kSingle;
    kernel.sweep = make_sweep(shape, packing, Kernel::kBlocksPerProcessor);
    return {.kernel = kernel, .blocks = kernel.sweep.tiles * kernel.sweep.parts, .packing = packing};
  }
  template <typename Kernel>
  void sweep(Kernel kernel, const Shape& shape, std::initializer_list<Rows> tensors) {
    add(swept(kernel, shape, tensors));
  }
  // Launches a SummingKernel `repeats` times over, and returns what would add up its `sums`.
  template <typename Kernel>
  FinishSums sum(Kernel kernel, const Shape& shape, std::initializer_list<Rows> tensors, int sums,
                 int repeats = 1) {
    Launch call = swept(kernel, shape, tensors);
    const Sweep& spread = kernel.sweep;
    kernel.partial_sums = scratch_floats(int64_t{spread.parts} * sums * repeats * spread.channels);
    call.kernel = kernel;
    call.blocks *= repeats;
    add(call);
    FinishSums total;
    total.partial_sums = kernel.partial_sums;
    total.parts = spread.parts;
    total.sums = sums;
    total.channels = spread.channels * repeats;
    return total;
  }
  void finish(const FinishSums& sums) { launch(sums, int64_t{sums.channels} * FinishSums::kReaders); }

  // to = from + addend, converted.
  Launch copying(Rows from, Rows to, const Shape& shape, Rows addend = {}) const;

  static Packing common_packing(const Shape& shape, std::initializer_list<Rows> tensors);

 private:
  Sweep make_sweep(const Shape& shape, Packing packing, int blocks_per_processor) const;

  Lowering& lowering_;
  size_t index_;
  std::byte* scratch_;
};

// From one of its channels on.
inline Rows from_channel(Rows rows, int64_t channel) {
  rows.data += channel * bytes_of(rows.type);
  return rows;
}

Axis axis_of(const WindowAxis& axis);

// Throws a RunError if the size does not fit an int.
int to_int(int64_t size);

}  // namespace cnnbench::engines::cuda
