#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"
#include "formats/input_file.h"

namespace cnnbench::formats {

// LevelDB's table file without compression, which is what the index of a TensorFlow checkpoint is.
using SortedTable = std::map<std::string, std::string>;

// Bounds the file, and what its keys and values come to once unpacked.
inline constexpr int64_t kMaxTableBytes = int64_t{64} << 20;

// Verifies every block's checksum. Damage is a FormatError.
SortedTable parse_sorted_table(std::string_view bytes);

std::string serialize_sorted_table(const SortedTable& table);

// TensorFlow's checkpoint format, "V2". PREFIX.index lists the tensors, and PREFIX.data-00000-of-00001, or
// several such shards, holds their bytes.

// The numbers are TensorFlow's.
enum class BundleType : uint8_t {
  kFloat32 = 1,
  kInt32 = 3,
  kUint8 = 4,
  kInt64 = 9,
  kBfloat16 = 14,
  kFloat16 = 19
};

std::filesystem::path bundle_index_path(const std::filesystem::path& prefix);

// Whether any file has a name that a checkpoint with this prefix would have.
bool has_bundle_files(const std::filesystem::path& prefix);

// Throws a RunError that names the format if `path` is a checkpoint in TensorFlow's single-file format, "V1",
// or the prefix or pattern of its shards.
void refuse_v1_checkpoint(const std::filesystem::path& path);

// Reads one tensor at a time, and verifies its checksum. It opens all its files at once, so a trainer may
// delete them meanwhile. Every fault is a RunError that names the file, and the tensor if there is one.
class BundleReader {
 public:
  explicit BundleReader(std::filesystem::path prefix);

  const std::filesystem::path& prefix() const { return prefix_; }
  std::vector<std::string> names() const;  // sorted
  bool contains(const std::string& name) const { return entries_.contains(name); }

  const Shape& shape(const std::string& name) const { return entries_.at(name).shape; }  // of one of names()

  // Widens 16-bit values. It is `shape` that decides what is allocated, never the file.
  HostTensor read_floats(const std::string& name, const Shape& shape) const;
  // A scalar of 32 or 64 bits.
  int64_t read_integer(const std::string& name) const;
  // The bytes of a uint8 vector, which is one of names().
  std::string read_text(const std::string& name) const;

 private:
  struct Entry {
    int64_t type = 0;
    Shape shape;
    int64_t shard = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
    uint32_t checksum = 0;
    bool partitioned = false;

    bool is(BundleType other) const { return type == static_cast<int64_t>(other); }
  };

  static Entry parse_entry(std::string_view bytes);
  int64_t read_index();  // returns the number of shards
  const Entry& find(const std::string& name, const Shape& shape) const;
  void read_bytes(const std::string& name, std::span<std::byte> bytes) const;
  [[noreturn]] void refuse_type(const std::string& name, std::string_view needed) const;

  std::filesystem::path prefix_;
  std::map<std::string, Entry> entries_;
  std::vector<std::unique_ptr<InputFile>> shards_;
};

struct BundleTensor {
  std::string name;
  BundleType type = BundleType::kFloat32;
  Shape shape;
  std::function<void(std::span<std::byte> bytes)> fill;  // called once, to get the contents
};

// Writes by rename, the index last: where there is an index, the bundle is whole. A failure leaves no file.
void write_bundle(const std::filesystem::path& prefix, std::vector<BundleTensor> tensors);

// The two files that write_bundle() makes, the index first. Failures are ignored.
void remove_bundle(const std::filesystem::path& prefix);

}  // namespace cnnbench::formats
