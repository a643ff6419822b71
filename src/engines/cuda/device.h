#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engines/cuda/calls.h"
#include "engines/engine.h"
#include "engines/gpu.h"

// All that the engine asks of a GPU. nvidia/ implements it, and decides nothing.

namespace cnnbench::engines::cuda {

// Work in one stream runs in order. Only events order it against another's, and against the host.
enum class Stream : uint8_t { kCompute, kTransfer, kExchange };
constexpr size_t kStreams = 3;

struct DeviceFacts {
  std::string name;
  int generation = 0;  // its compute capability, as 90 for 9.0
  int processors = 0;
  std::string libraries;  // with their versions
  // Of one tensor of a convolution. cuDNN's descriptors count in 32 bits.
  int64_t most_conv_elements = INT32_MAX;

  bool has_bf16_and_tf32() const { return generation >= gpu::kFirstWithBf16AndTf32; }
};

using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// A point in a stream's work. One that was never recorded has been reached.
class Event {
 public:
  virtual ~Event() = default;

  virtual void record(Stream stream) = 0;
  // What is queued in `stream` from now on waits for the point that is recorded now.
  virtual void hold_back(Stream stream) = 0;
  virtual bool reached() = 0;
  virtual void wait() = 0;
  // Both must have been reached.
  virtual double seconds_since(Event& earlier) = 0;
};

// Calls that were captured as a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;

  // Queues them all in the compute stream.
  virtual void replay() = 0;
};

// One rank of a NCCL communicator. Destroying it aborts what is under way.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual std::string description() const = 0;
  // Queues a sum over all ranks, in place, in the exchange stream.
  virtual void all_reduce(std::byte* data, int64_t elements, Precision type) = 0;
  // Throws a RunError if a peer is lost or a transfer has failed.
  virtual void check() = 0;
};

// Any thread may call it, but only one at a time. Every failure is a RunError.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceFacts& facts() const = 0;
  virtual int64_t free_bytes() = 0;

  // Both are aligned to 256 bytes, and hold anything.
  virtual Memory allocate(int64_t bytes) = 0;
  virtual Memory allocate_pinned(int64_t bytes) = 0;  // on the host

  // Those that need no more workspace than that, in the order of the library's heuristic. Empty if it has
  // none.
  virtual std::vector<Algorithm> algorithms(const Problem& problem, int64_t most_workspace_bytes) = 0;

  // These three only queue the work. The libraries are bound to the compute stream.
  virtual void run(const Call& call, Stream stream) = 0;
  virtual void clear(std::byte* memory, int64_t bytes, Stream stream) = 0;
  // Each side is on the device or pinned.
  virtual void copy(std::byte* to, const std::byte* from, int64_t bytes, Stream stream) = 0;

  // The first run of a library call may allocate or wait, which a capture forbids. This is that run; it may
  // spoil what the call writes.
  virtual void prime(const Call& call) { run(call, Stream::kCompute); }

  virtual std::unique_ptr<Event> make_event() = 0;
  // `queue` may only run() calls in the compute stream, which are recorded and not run. A library call must
  // have been primed.
  virtual std::unique_ptr<Recording> capture(const std::function<void()>& queue) = 0;

  // Every replica of the group calls it.
  virtual std::unique_ptr<Communicator> join(const ReplicaGroup& group) = 0;

  // Queues them in the compute stream.
  void run_all(std::span<const Call> calls) {
    for (const Call& call : calls) {
      run(call, Stream::kCompute);
    }
  }

  void finish(Stream stream) {
    const std::unique_ptr<Event> end = make_event();
    end->record(stream);
    end->wait();
  }
};

}  // namespace cnnbench::engines::cuda
