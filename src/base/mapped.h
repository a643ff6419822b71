#pragma once

#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace cnnbench::inline base {

// What `function`, which may be a pointer to a member, gives for each item, in order. C++20 has no
// ranges::to.
template <typename Items, typename Function>
auto mapped(const Items& items, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) {
    results.push_back(std::invoke(function, item));
  }
  return results;
}

}  // namespace cnnbench::inline base
