#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "formats/pickle.h"
#include "formats/record.h"

namespace cnnbench::formats {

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

inline constexpr int64_t kCifarSide = 32;
inline constexpr int64_t kCifarImageBytes = 3 * kCifarSide * kCifarSide;
// A pickle is read whole. CIFAR-10's own take 30 MiB each.
inline constexpr int64_t kMaxPickleBytes = int64_t{256} << 20;

// One batch file of CIFAR-10: the binary version if its name ends in .bin, else a pickle. A record has a
// label and kCifarImageBytes of pixels: the red plane, the green one, then the blue one.
std::unique_ptr<RecordReader> open_cifar_batch(const std::filesystem::path& path);

// Throws what opening the file would.
int64_t count_cifar_images(const std::filesystem::path& path);

}  // namespace cnnbench::formats
