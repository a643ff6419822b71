#include "run/input_choice.h"

#include "base/random.h"
#include "input/file_input.h"
#include "input/replay.h"
#include "input/synthetic.h"

namespace cnnbench {

std::shared_ptr<const DataFiles> InputConfig::files(Split split) const {
  const std::shared_ptr<const DataFiles>& listed =
      split == Split::kTraining ? training_files : validation_files;
  return listed ? listed : std::make_shared<const DataFiles>(find_data_files(path, split));
}

std::vector<std::string> class_names(const InputConfig& config, Split split) {
  if (config.kind != InputKind::kFiles) {
    return {};
  }
  const std::shared_ptr<const DataFiles> files = config.files(split);
  return files->classes.empty() || config.class_names.empty() ? files->classes : config.class_names;
}

InputChoice choose_input(const InputConfig& config, uint64_t seed, Split split) {
  if (config.share.index > 0) {
    seed = Random(seed).fork("worker").fork(config.share.index).bits();
  }
  switch (config.kind) {
    case InputKind::kFiles: {
      const FileInput files(config.files(split), split, config, seed);
      return {.bytes_needed = [=](const BatchShape& shape) { return files.bytes_needed(shape); },
              .open = [=](const BatchShape& shape) { return files.open(shape); }};
    }
    case InputKind::kReplayed:
      return {
          .bytes_needed = [=](const BatchShape& shape) { return replay_source_bytes(shape, config.share); },
          .open =
              [=](const BatchShape& shape) { return make_replay_source(shape, config.path, config.share); }};
    case InputKind::kSynthetic:
      break;
  }
  return {.bytes_needed = synthetic_source_bytes,
          .open = [=](const BatchShape& shape) { return make_synthetic_source(shape, seed); }};
}

}  // namespace cnnbench
