#pragma once

#include <string_view>

#include "formats/event_file.h"
#include "training/trainer.h"

namespace cnnbench {

struct HistogramOptions {
  bool each_variable = false;  // and not only the one of all gradients
  std::string_view variable_update;
};

// Call it from Trainer::inspect_gradients(). The gradients are the total loss's: unscaled, with the weight
// decay, and before clipping.
void add_histograms(Summary& summary, Trainer& trainer, const HistogramOptions& options);

}  // namespace cnnbench
