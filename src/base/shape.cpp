#include "base/shape.h"

#include <functional>
#include <numeric>

namespace cnnbench {

int64_t Shape::elements() const {
  return std::accumulate(sizes_.begin(), sizes_.end(), int64_t{1}, std::multiplies<>());
}

std::string Shape::to_string() const {
  std::string text;
  for (const int64_t size : sizes_) {
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  }
  return "[" + text + "]";
}

}  // namespace cnnbench
