#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "cluster/transport.h"

namespace cnnbench::cluster {

// How a value travels between members, which have the same sources and byte order. It may be a trivially
// copyable type without pointers; a string, vector, map, pair or tuple of values; or a struct of values with
//   static auto fields(auto& self) { return std::tie(self.first, self.second); }
template <typename T>
void pack_into(std::string& bytes, const T& value) {
  static_assert(!std::is_pointer_v<T> && !std::ranges::borrowed_range<T>,
                "an address means nothing to a peer");
  if constexpr (std::is_trivially_copyable_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::ranges::range<T>) {
    pack_into<uint64_t>(bytes, value.size());
    for (const auto& element : value) {
      pack_into(bytes, element);
    }
  } else if constexpr (requires { T::fields(value); }) {
    pack_into(bytes, T::fields(value));
  } else {
    std::apply([&](const auto&... parts) { (pack_into(bytes, parts), ...); }, value);
  }
}

// Consumes the front of `bytes`. Returns false if they end too soon.
template <typename T>
bool unpack_from(std::string_view& bytes, T& value) {
  const auto unpack_all = [&](auto&... parts) { return (unpack_from(bytes, parts) && ...); };
  if constexpr (std::is_trivially_copyable_v<T>) {
    const size_t copied = bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(copied);
    return copied == sizeof value;
  } else if constexpr (std::ranges::range<T>) {
    uint64_t count = 0;
    bool whole = unpack_all(count);
    for (; whole && count > 0; --count) {  // the count is not trusted, so nothing is reserved
      if constexpr (requires { typename T::mapped_type; }) {
        typename T::key_type key{};
        whole = unpack_all(key) && unpack_all(value[key]);
      } else {
        value.push_back({});
        whole = unpack_all(value.back());
      }
    }
    return whole;
  } else if constexpr (requires { T::fields(value); }) {
    return std::apply(unpack_all, T::fields(value));
  } else {
    return std::apply(unpack_all, value);
  }
}

[[noreturn]] void refuse_message(const Transport& transport, int from);

template <typename T>
std::string pack_value(const T& value) {
  std::string bytes;
  pack_into(bytes, value);
  return bytes;
}

// Throws a RunError that names the sender unless the bytes are one T.
template <typename T>
T unpack_value(std::string_view bytes, const Transport& transport, int from) {
  T value{};
  if (!unpack_from(bytes, value) || !bytes.empty()) {
    refuse_message(transport, from);
  }
  return value;
}

// Texts and packed values may have up to 64 MiB. They travel on kControl.
void send_text(Transport& transport, int to, std::string_view text);
std::string receive_text(Transport& transport, int from);

template <typename T>
void send_value(Transport& transport, int to, const T& value) {
  send_text(transport, to, pack_value(value));
}

template <typename T>
T receive_value(Transport& transport, int from) {
  return unpack_value<T>(receive_text(transport, from), transport, from);
}

// Every member calls these, in the same order. They use kControl.

void broadcast(Transport& transport, std::span<std::byte> bytes);                  // from rank 0
std::vector<std::string> all_gather(Transport& transport, std::string_view text);  // by rank
void barrier(Transport& transport);

template <typename T>
  requires(!std::is_convertible_v<T, std::string_view>)
std::vector<T> all_gather(Transport& transport, const T& value) {
  std::vector<T> values;
  for (const std::string& bytes : all_gather(transport, pack_value(value))) {
    values.push_back(unpack_value<T>(bytes, transport, static_cast<int>(values.size())));
  }
  return values;
}

}  // namespace cnnbench::cluster
