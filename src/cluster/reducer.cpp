#include "cluster/reducer.h"

#include <algorithm>
#include <bit>

#include "base/floats.h"

namespace cnnbench::cluster {
namespace {

struct Fp32Codec {
  using Stored = float;
  static float encode(float value) { return value; }
  static float decode(float value) { return value; }
};

struct Bf16Codec {
  using Stored = uint16_t;
  static uint16_t encode(float value) {
    constexpr uint16_t kNan = 0x7FC0;
    return std::isnan(value) ? kNan : std::bit_cast<uint32_t>(round_to_bf16(value)) >> 16;
  }
  static float decode(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// _Float16 would cost a library call for each number on a baseline x86 build. No fp32 denormal arises here,
// so it does not matter whether the thread flushes them.
struct Fp16Codec {
  using Stored = uint16_t;
  static constexpr int32_t kBiasGap = (127 - 15) << 23;
  static constexpr int32_t kInfinity = 0x7C00;
  static constexpr int32_t kFp32Infinity = 0x7F800000;

  static uint16_t encode(float value) {
    const int32_t size = std::bit_cast<int32_t>(value) & 0x7FFFFFFF;
    const int32_t normal = std::min((size - kBiasGap + 0xFFF + ((size >> 13) & 1)) >> 13, kInfinity);
    // The last place of 0.5 is worth 2^-24, as is that of an fp16 denormal, so the addition rounds.
    const int32_t denormal = std::bit_cast<int32_t>(std::abs(value) + 0.5F) - std::bit_cast<int32_t>(0.5F);
    const int32_t finite = size < std::bit_cast<int32_t>(0x1p-14F) ? denormal : normal;
    return ((std::bit_cast<uint32_t>(value) >> 16) & 0x8000) | (size > kFp32Infinity ? 0x7E00 : finite);
  }

  static float decode(uint16_t bits) {
    const int32_t size = bits & 0x7FFF;
    const int32_t normal = (size << 13) + (size >= kInfinity ? 2 * kBiasGap : kBiasGap);
    const auto denormal = std::bit_cast<int32_t>(static_cast<float>(size) * 0x1p-24F);
    return std::bit_cast<float>((uint32_t{bits} & 0x8000) << 16 | (size < 0x400 ? denormal : normal));
  }
};

// Calls work(codec, the values as that codec stores them).
template <typename Work>
void with_codec(WireValues values, Work work) {
  if (values.type == TransferType::kFp32) {
    work(Fp32Codec(), reinterpret_cast<float*>(values.data));
  } else if (values.type == TransferType::kBf16) {
    work(Bf16Codec(), reinterpret_cast<uint16_t*>(values.data));
  } else {
    work(Fp16Codec(), reinterpret_cast<uint16_t*>(values.data));
  }
}

}  // namespace

void encode_values(std::span<const float> from, WireValues to) {
  with_codec(to, [&]<typename Codec>(Codec, Codec::Stored* stored) {
    std::ranges::transform(from, stored, [](float value) { return Codec::encode(value); });
  });
}

void decode_values(WireValues from, std::span<float> to) {
  with_codec(from, [&]<typename Codec>(Codec, Codec::Stored* stored) {
    std::transform(stored, stored + from.count, to.begin(), [](auto bits) { return Codec::decode(bits); });
  });
}

void add_values(WireValues addend, WireValues sum) {
  with_codec(sum, [&]<typename Codec>(Codec, Codec::Stored* stored) {
    std::transform(stored, stored + sum.count, reinterpret_cast<Codec::Stored*>(addend.data), stored,
                   [](auto a, auto b) { return Codec::encode(Codec::decode(a) + Codec::decode(b)); });
  });
}

namespace {

// Bounds the memory for addends, and keeps them in the cache until they are added.
constexpr int64_t kLargestAddend = 1 << 20;  // elements

WireValues addend_at(WireValues values, int64_t begin) {
  return values.part({std::min(begin, values.count), std::min(begin + kLargestAddend, values.count)});
}

}  // namespace

void Reducer::exchange(int to, WireValues sent, int from, WireValues received) {
  if (sent.count > 0 && received.count > 0) {
    group_.exchange(to, sent.bytes(), from, received.bytes(), Channel::kGradients);
  } else if (sent.count > 0) {
    group_.send(to, Channel::kGradients, sent.bytes());
  } else if (received.count > 0) {
    group_.receive(from, Channel::kGradients, received.bytes());
  }
}

void Reducer::exchange_and_add(int to, WireValues sent, int from, WireValues sum) {
  for (int64_t begin = 0; begin < std::max(sent.count, sum.count); begin += kLargestAddend) {
    const WireValues part = addend_at(sum, begin);
    incoming_.resize(std::max(incoming_.size(), part.bytes().size()));
    const WireValues addend{incoming_.data(), part.count, part.type};
    exchange(to, addend_at(sent, begin), from, addend);
    add_values(addend, part);
  }
}

void Reducer::ring(WireValues values, bool backwards) {
  const int way = backwards ? -1 : 1;
  const int next = wrapped(rank_ + way);
  const int previous = wrapped(rank_ - way);
  const auto part = [&](int steps_back) {
    return values.part(even_part(values.count, size_, wrapped(rank_ - way * steps_back)));
  };
  for (int step = 0; step < size_ - 1; ++step) {
    exchange_and_add(next, part(step), previous, part(step + 1));
  }
  for (int step = 0; step < size_ - 1; ++step) {
    exchange(next, part(step - 1), previous, part(step));
  }
}

void Reducer::halve_and_double(WireValues values) {
  // Members beyond the largest power of two hand their values to one within it.
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(size_)));
  const int twin = rank_ ^ core;
  if (rank_ >= core) {
    exchange_and_add(twin, values, twin, {});
    exchange(twin, {}, twin, values);
    return;
  }
  if (twin < size_) {
    exchange_and_add(twin, {}, twin, values);
  }
  // What the `width` members around `rank` are left with.
  const auto share = [&](int rank, int width) {
    const int first = rank / width * width;
    return values.part(
        {even_part(values.count, core, first).begin, even_part(values.count, core, first + width - 1).end});
  };
  for (int width = core / 2; width >= 1; width /= 2) {
    const int partner = rank_ ^ width;
    exchange_and_add(partner, share(partner, width), partner, share(rank_, width));
  }
  for (int width = 1; width < core; width *= 2) {
    const int partner = rank_ ^ width;
    exchange(partner, share(rank_, width), partner, share(partner, width));
  }
  if (twin < size_) {
    exchange(twin, values, twin, {});
  }
}

void Reducer::gather_add_scatter(WireValues values, int shards, int first_owner) {
  const auto shard_of = [&](int rank) {
    const int index = wrapped(rank - first_owner);
    return index < shards ? values.part(even_part(values.count, shards, index)) : WireValues{};
  };
  for (int distance = 1; distance < size_; ++distance) {
    const int to = wrapped(rank_ + distance);
    exchange_and_add(to, shard_of(to), wrapped(rank_ - distance), shard_of(rank_));
  }
  for (int distance = 1; distance < size_; ++distance) {
    const int from = wrapped(rank_ - distance);
    exchange(wrapped(rank_ + distance), shard_of(rank_), from, shard_of(from));
  }
}

int Reducer::parent(int rank, Tree tree) const {
  if (tree == Tree::kBinomial) {
    return rank & (rank - 1);
  }
  const int second_leader = size_ / 2;
  return rank > second_leader ? second_leader : 0;
}

void Reducer::reduce_to_first(WireValues values, Tree tree) {
  for (int child = rank_ + 1; child < size_; ++child) {
    if (parent(child, tree) == rank_) {
      exchange_and_add(child, {}, child, values);
    }
  }
  if (rank_ > 0) {
    exchange_and_add(parent(rank_, tree), values, rank_, {});
  }
}

void Reducer::broadcast_from_first(WireValues values, Tree tree) {
  if (rank_ > 0) {
    exchange(rank_, {}, parent(rank_, tree), values);
  }
  // The last child has the most members below it.
  for (int child = size_ - 1; child > rank_; --child) {
    if (parent(child, tree) == rank_) {
      exchange(child, values, rank_, {});
    }
  }
}

}  // namespace cnnbench::cluster
