#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "base/thread_pool.h"
#include "engines/cuda/device.h"

namespace cnnbench::engines::cuda {

// Copies between ordinary memory and the device, in the transfer stream. A copy goes in chunks through two
// pinned buffers, so that the host fills or empties one while the other is on the bus.
class Transfers {
 public:
  Transfers(Device& device, ThreadPool& pool, int64_t chunk_bytes = 8 << 20);

  // Returns as soon as `bytes` may change.
  void upload(std::byte* to, std::span<const std::byte> bytes);
  // The work that writes `from` must be done.
  void download(std::span<std::byte> bytes, const std::byte* from);
  // Makes the stream wait for the uploads so far.
  void hold_back(Stream stream) { buffers_[1 - next_].idle->hold_back(stream); }

 private:
  struct Buffer {
    Memory memory;
    std::unique_ptr<Event> idle;
  };

  Buffer& take_turn();
  void copy_on_host(std::byte* to, std::span<const std::byte> from);

  Device& device_;
  ThreadPool& pool_;
  size_t chunk_bytes_;
  std::array<Buffer, 2> buffers_;
  size_t next_ = 0;
};

}  // namespace cnnbench::engines::cuda
