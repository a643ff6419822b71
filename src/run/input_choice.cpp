#include "run/input_choice.h"

#include "input/imagenet.h"
#include "input/replay.h"
#include "input/synthetic.h"

namespace cnnbench {

InputChoice choose_input(const InputConfig& config, uint64_t seed) {
  switch (config.kind) {
    case InputKind::kFiles: {
      const ImageNetConfig imagenet{.folder = config.path,
                                    .seed = seed,
                                    .threads = config.threads,
                                    .cycle_length = config.cycle_length};
      return {.bytes_needed = [=](const BatchShape& shape) { return imagenet_source_bytes(shape, imagenet); },
              .open = [=](const BatchShape& shape) { return make_imagenet_source(shape, imagenet); }};
    }
    case InputKind::kReplayed:
      return {.bytes_needed = replay_source_bytes,
              .open = [=](const BatchShape& shape) { return make_replay_source(shape, config.path); }};
    case InputKind::kSynthetic:
      break;
  }
  return {.bytes_needed = synthetic_source_bytes,
          .open = [=](const BatchShape& shape) { return make_synthetic_source(shape, seed); }};
}

}  // namespace cnnbench
