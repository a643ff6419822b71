#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "models/model.h"

namespace cnnbench::models {

// Each shape is a height, a width and a number of channels, which is 0 if it was not given.
struct OnnxSettings {
  std::optional<std::array<int64_t, 3>> input_shape;    // from the flag; it must agree with the file
  std::optional<std::array<int64_t, 3>> shape_if_open;  // from a batch file
};

// The network that computes the file's first output, with the file's weights. It is built once here, so a
// file that cannot run is refused at once: by a UsageError if a flag can mend that, and else by a RunError.
Model read_onnx_model(const std::filesystem::path& path, const OnnxSettings& settings = {});

}  // namespace cnnbench::models
