#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace cnnbench::inline base {

// The sizes of a dense row-major tensor. Rank 0 is a scalar.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : sizes_(sizes) {}
  explicit Shape(std::vector<int64_t> sizes) : sizes_(std::move(sizes)) {}

  int rank() const { return static_cast<int>(sizes_.size()); }
  int64_t operator[](int axis) const { return sizes_.at(axis); }
  const std::vector<int64_t>& sizes() const { return sizes_; }
  int64_t elements() const;

  // Per-channel ops see any tensor of rank 1 or more as a [rows, channels] matrix.
  int64_t channels() const { return sizes_.at(sizes_.size() - 1); }
  int64_t rows() const { return elements() / channels(); }
  Shape with_channels(int64_t channels) const;

  std::string to_string() const;  // "[32, 224, 224, 3]"
  bool operator==(const Shape&) const = default;

 private:
  std::vector<int64_t> sizes_;
};

}  // namespace cnnbench::inline base
