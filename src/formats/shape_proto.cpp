#include "formats/shape_proto.h"

#include <utility>
#include <vector>

#include "base/format.h"
#include "formats/bytes.h"
#include "formats/protobuf.h"

namespace cnnbench {
namespace {

constexpr int kDimension = 2;      // in a shape
constexpr int kDimensionSize = 1;  // in a dimension
constexpr size_t kMaxRank = 254;   // TensorFlow's own limit

}  // namespace

WireWriter shape_message(const Shape& shape) {
  WireWriter message;
  for (const int64_t size : shape.sizes()) {
    message.add_message(kDimension, WireWriter().add_integer(kDimensionSize, size));
  }
  return message;
}

Shape parse_shape_message(std::string_view message) {
  std::vector<int64_t> sizes;
  for (WireReader reader(message); const auto dimension = reader.next_bytes_field(kDimension);) {
    if (sizes.size() == kMaxRank) {
      throw FormatError(formatted("a tensor has over {} dimensions", kMaxRank));
    }
    sizes.push_back(integer_field(*dimension, kDimensionSize));
  }
  return Shape(std::move(sizes));
}

}  // namespace cnnbench
