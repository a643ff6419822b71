#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "cluster/transport.h"

namespace cnnbench::cluster {

enum class TransferType : uint8_t { kFp32, kBf16, kFp16 };

constexpr int64_t element_bytes(TransferType type) { return type == TransferType::kFp32 ? 4 : 2; }

// A view of numbers in the type that they travel in.
struct WireValues {
  std::byte* data = nullptr;
  int64_t count = 0;
  TransferType type = TransferType::kFp32;

  std::span<std::byte> bytes() const { return {data, static_cast<size_t>(count * element_bytes(type))}; }
  WireValues part(Range range) const {
    return {data + range.begin * element_bytes(type), range.size(), type};
  }
};

// Both sides have the same count. 16-bit results are rounded to the nearest, and ties to even.
void encode_values(std::span<const float> from, WireValues to);
void decode_values(WireValues from, std::span<float> to);
void add_values(WireValues addend, WireValues sum);

enum class Tree : uint8_t {
  kBinomial,
  kTwoHalves,  // each half of the members has a leader, and the second leader reports to the first
};

// All-reduce algorithms that work in place, over a group of any size, on kGradients. Every member makes the
// same calls. One member computes each total and the others copy it, so all end up with the same bits.
class Reducer {
 public:
  explicit Reducer(Transport& group) : group_(group), rank_(group.rank()), size_(group.size()) {}

  void ring(WireValues values, bool backwards);
  void halve_and_double(WireValues values);
  // Cuts the values over `shards` members from `first_owner` on, which add them up and send them back.
  void gather_add_scatter(WireValues values, int shards, int first_owner);

  // The two halves of an all-reduce. Between them, only rank 0 has the result.
  void reduce_to_first(WireValues values, Tree tree);
  void broadcast_from_first(WireValues values, Tree tree);

 private:
  int wrapped(int rank) const { return (rank % size_ + size_) % size_; }
  int parent(int rank, Tree tree) const;
  // Either side may be empty, and is then left out.
  void exchange(int to, WireValues sent, int from, WireValues received);
  void exchange_and_add(int to, WireValues sent, int from, WireValues sum);

  Transport& group_;
  int rank_;
  int size_;
  std::vector<std::byte> incoming_;
};

}  // namespace cnnbench::cluster
