#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "models/model.h"

namespace cnnbench::models {

// What a model file's network is to run on.
struct ModelFileContext {
  std::string dataset;
  int64_t classes = 0;     // the value of the name `classes`
  int64_t image_side = 0;  // unless the file gives one
  bool side_is_fixed = false;
};

// The format is in docs/models.md. `file` becomes the model's name. Both throw a UsageError that starts with
// the file and the line of the mistake.
Model read_model_file(const std::string& file, const ModelFileContext& context);
Model parse_model_file(const std::string& file, std::span<const std::string> lines,
                       const ModelFileContext& context);

}  // namespace cnnbench::models
