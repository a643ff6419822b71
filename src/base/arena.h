#pragma once

#include <cstddef>
#include <cstdint>

namespace cnnbench::inline base {

// One zeroed block of memory on transparent huge pages, where the system offers them. Pages become
// resident when first touched. Throws a RunError if the system refuses the block.
class Arena {
 public:
  explicit Arena(int64_t bytes);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  std::byte* data() const { return data_; }

 private:
  size_t mapped_bytes_;
  void* mapping_;
  std::byte* data_ = nullptr;
};

}  // namespace cnnbench::inline base
