#include "engines/cuda/transfers.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace cnnbench::engines::cuda {

Transfers::Transfers(Device& device, ThreadPool& pool, int64_t chunk_bytes)
    : device_(device), pool_(pool), chunk_bytes_(chunk_bytes) {
  for (Buffer& buffer : buffers_) {
    buffer = {.memory = device.allocate_pinned(chunk_bytes), .idle = device.make_event()};
  }
}

Transfers::Buffer& Transfers::take_turn() { return buffers_[std::exchange(next_, 1 - next_)]; }

void Transfers::copy_on_host(std::byte* to, std::span<const std::byte> from) {
  constexpr int64_t kBytesPerTask = 1 << 20;
  if (std::ssize(from) <= 2 * kBytesPerTask) {  // waking the pool would take longer
    std::memcpy(to, from.data(), from.size());
    return;
  }
  pool_.run_ranges(std::ssize(from), kBytesPerTask,
                   [&](Range part) { std::memcpy(to + part.begin, &from[part.begin], part.size()); });
}

void Transfers::upload(std::byte* to, std::span<const std::byte> bytes) {
  for (size_t first = 0; first < bytes.size(); first += chunk_bytes_) {
    const std::span<const std::byte> chunk =
        bytes.subspan(first, std::min(chunk_bytes_, bytes.size() - first));
    Buffer& buffer = take_turn();
    buffer.idle->wait();
    copy_on_host(buffer.memory.get(), chunk);
    device_.copy(to + first, buffer.memory.get(), std::ssize(chunk), Stream::kTransfer);
    buffer.idle->record(Stream::kTransfer);
  }
}

void Transfers::download(std::span<std::byte> bytes, const std::byte* from) {
  const auto size_at = [&](size_t first) { return std::min(chunk_bytes_, bytes.size() - first); };
  const auto request = [&](size_t first) -> Buffer* {
    if (first >= bytes.size()) {
      return nullptr;
    }
    Buffer& buffer = take_turn();
    device_.copy(buffer.memory.get(), from + first, static_cast<int64_t>(size_at(first)), Stream::kTransfer);
    buffer.idle->record(Stream::kTransfer);
    return &buffer;
  };
  Buffer* coming = request(0);
  for (size_t first = 0; coming != nullptr; first += chunk_bytes_) {
    Buffer& buffer = *std::exchange(coming, request(first + chunk_bytes_));
    buffer.idle->wait();
    copy_on_host(&bytes[first], {buffer.memory.get(), size_at(first)});
  }
}

}  // namespace cnnbench::engines::cuda
