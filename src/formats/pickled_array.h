#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/pickle.h"

namespace cnnbench {

// A NumPy array or scalar of integers. Borrows from the pickle.
struct PickledArray {
  std::vector<int64_t> shape;
  int64_t element_bytes = 1;
  bool is_signed = false;
  bool big_endian = false;
  bool column_major = false;
  std::string_view bytes;  // exactly those that the shape calls for

  int64_t elements() const { return std::ssize(bytes) / element_bytes; }
  int64_t element(int64_t index) const;  // in the order of storage
};

// Throws a FormatError if the object is anything else.
PickledArray as_array(const PickledObject& object);

// From an array, or a list of integers of Python or NumPy. Throws a FormatError on anything else, and unless
// there are `count` of them.
std::vector<int64_t> as_integers(const PickledObject& object, int64_t count);

}  // namespace cnnbench
