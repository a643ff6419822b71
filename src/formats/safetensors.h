#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "formats/input_file.h"

namespace cnnbench::formats {

using SafetensorsMetadata = std::map<std::string, std::string>;

// Reads one tensor at a time, so that loading weights needs no second copy of them all. Every fault is a
// RunError that names the file, and the tensor if there is one.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(std::filesystem::path path);

  std::vector<std::string> names() const;  // sorted
  bool contains(const std::string& name) const;
  std::optional<Shape> shape(const std::string& name) const;  // nothing if it lacks that tensor
  std::optional<std::string> metadata(const std::string& key) const;

  // Throws if the tensor is missing or is not of the `expected` type.
  HostTensor read(const std::string& name, const TensorType& expected) const;

 private:
  struct Entry {
    std::string dtype;  // as the file spells it: "F32"
    Shape shape;
    int64_t offset = 0;  // from the start of the file
    int64_t bytes = 0;
  };

  void read_header();

  InputFile file_;
  std::map<std::string, Entry> entries_;
  SafetensorsMetadata metadata_;
};

struct TensorDeclaration {
  std::string name;
  TensorType type;
};

// Calls fill(i, bytes) to get the contents of tensors[i], one at a time. Writes by rename.
void write_safetensors(const std::filesystem::path& path, std::span<const TensorDeclaration> tensors,
                       const std::function<void(size_t index, std::span<std::byte> bytes)>& fill,
                       const SafetensorsMetadata& metadata = {});

}  // namespace cnnbench::formats
