#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/data_format.h"
#include "models/model.h"

namespace cnnbench::models {

// A model's inference graph as ONNX: from NCHW images, at any batch size, to the logits. Those of each pixel
// are NCHW too, and an imported model keeps the shape of its file's output.
class OnnxExport {
 public:
  // The values of the variable with that name, in the order of weight files.
  using Weights = std::function<std::vector<float>(const std::string& name)>;

  // Reads no weights. Throws a RunError if the model cannot be written.
  OnnxExport(const Model& model, int64_t classes, DataFormat data_format);

  // Gives `write` the file in pieces, and holds one variable at a time.
  void encode(const Weights& weights, const std::function<void(std::string_view)>& write) const;
  void save(const Weights& weights, const std::filesystem::path& file) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace cnnbench::models
