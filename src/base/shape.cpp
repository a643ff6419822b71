#include "base/shape.h"

#include <functional>
#include <numeric>

namespace cnnbench::inline base {

int64_t Shape::elements() const {
  return std::accumulate(sizes_.begin(), sizes_.end(), int64_t{1}, std::multiplies<>());
}

Shape Shape::with_channels(int64_t channels) const {
  Shape changed = *this;
  changed.sizes_.at(sizes_.size() - 1) = channels;
  return changed;
}

std::string Shape::to_string() const {
  std::string text;
  for (const int64_t size : sizes_) {
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  }
  return "[" + text + "]";
}

}  // namespace cnnbench::inline base
