#include "cli/input_flags.h"

namespace cnnbench {

const Dataset& chosen_dataset(const FlagValues& flags) {
  const Dataset* dataset = flags.has("data_name") ? find_dataset(flags.text("data_name"))
                                                  : find_dataset_named_in(flags.text("data_dir"));
  return dataset != nullptr ? *dataset : datasets().front();
}

InputKind input_kind(const FlagValues& flags) {
  if (flags.has("load_batch")) {
    return InputKind::kReplayed;
  }
  return flags.has("data_dir") ? InputKind::kFiles : InputKind::kSynthetic;
}

InputConfig input_config(const FlagValues& flags) {
  const InputKind kind = input_kind(flags);
  return {.kind = kind,
          .path = flags.text(kind == InputKind::kReplayed ? "load_batch" : "data_dir"),
          .threads = static_cast<int>(flags.integer("datasets_num_private_threads")),
          .cycle_length = static_cast<int>(flags.integer("datasets_parallel_interleave_cycle_length"))};
}

}  // namespace cnnbench
