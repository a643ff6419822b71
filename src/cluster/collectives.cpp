#include "cluster/collectives.h"

#include <bit>
#include <cstdint>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::cluster {
namespace {

constexpr uint64_t kLongestText = 64 << 20;

std::span<std::byte> bytes_of(uint64_t& number) { return std::as_writable_bytes(std::span(&number, 1)); }

void require_text_size(const Transport& transport, int writer, uint64_t size) {
  if (size > kLongestText) {
    throw RunError(
        formatted("{} announced a text of {} bytes, and {} is the most. Run the same version of "
                  "cnnbench everywhere.",
                  transport.name(writer), size, kLongestText));
  }
}

}  // namespace

void refuse_message(const Transport& transport, int from) {
  throw RunError(formatted("{} sent {} a malformed message. Run the same build of cnnbench everywhere.",
                           transport.name(from), transport.name(transport.rank())));
}

void send_text(Transport& transport, int to, std::string_view text) {
  uint64_t size = text.size();
  require_text_size(transport, transport.rank(), size);
  transport.send(to, Channel::kControl, bytes_of(size));
  transport.send(to, Channel::kControl, std::as_bytes(std::span(text)));
}

std::string receive_text(Transport& transport, int from) {
  uint64_t size = 0;
  transport.receive(from, Channel::kControl, bytes_of(size));
  require_text_size(transport, from, size);
  std::string text(size, '\0');
  transport.receive(from, Channel::kControl, std::as_writable_bytes(std::span(text)));
  return text;
}

// The members that have the bytes double in each round.
void broadcast(Transport& transport, std::span<std::byte> bytes) {
  const int rank = transport.rank();
  const auto highest_bit = static_cast<int>(std::bit_floor(static_cast<unsigned>(rank)));
  if (rank > 0) {
    transport.receive(rank - highest_bit, Channel::kControl, bytes);
  }
  for (int distance = rank == 0 ? 1 : 2 * highest_bit; rank + distance < transport.size(); distance *= 2) {
    transport.send(rank + distance, Channel::kControl, bytes);
  }
}

std::vector<std::string> all_gather(Transport& transport, std::string_view text) {
  std::vector<uint64_t> sizes(transport.size());
  std::string joined;
  if (transport.rank() == 0) {
    for (int rank = 0; rank < transport.size(); ++rank) {
      const std::string next = rank == 0 ? std::string(text) : receive_text(transport, rank);
      sizes[rank] = next.size();
      joined += next;
    }
  } else {
    send_text(transport, 0, text);
  }
  broadcast(transport, std::as_writable_bytes(std::span(sizes)));
  uint64_t total = 0;
  for (int rank = 0; rank < transport.size(); ++rank) {
    require_text_size(transport, rank, sizes[rank]);
    total += sizes[rank];
  }
  joined.resize(total);
  broadcast(transport, std::as_writable_bytes(std::span(joined)));

  std::vector<std::string> texts;
  texts.reserve(sizes.size());
  size_t begin = 0;
  for (const uint64_t size : sizes) {
    texts.push_back(joined.substr(begin, size));
    begin += size;
  }
  return texts;
}

// After each round, a member has heard of twice as many others.
void barrier(Transport& transport) {
  const int size = transport.size();
  const std::byte sent[1] = {};
  std::byte received[1];
  for (int distance = 1; distance < size; distance *= 2) {
    transport.exchange((transport.rank() + distance) % size, sent,
                       (transport.rank() + size - distance) % size, received, Channel::kControl);
  }
}

}  // namespace cnnbench::cluster
