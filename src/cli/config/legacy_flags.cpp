#include "cli/config/legacy_flags.h"

#include <string_view>

namespace cnnbench {
namespace {

struct Legacy {
  std::string_view name;
  std::string_view successor;
  // Sets the successor, and returns what the note says after the old flag.
  std::string (*translate)(const Legacy&, FlagValues&) = nullptr;
  bool stays = false;  // a run without --eval reads the flag itself
};

std::string copy_value(const Legacy& legacy, FlagValues& flags) {
  const std::string value = flags.text(legacy.name);
  if (flags.given(legacy.successor) && !flags.is(legacy.successor, value)) {
    throw UsageError(flags.argument(legacy.name) + " contradicts " + flags.argument(legacy.successor) +
                     ", which is its newer name. Give only the second.");
  }
  flags.set(*find_flag(legacy.successor), value);
  return "is an earlier name, and is read as " + flags.argument(legacy.successor) + ".";
}

std::string choose_nccl(const Legacy& legacy, FlagValues& flags) {
  if (!flags.is("variable_update", "replicated")) {
    return "has no effect here: it acts only with --variable_update=replicated.";
  }
  if (flags.has(legacy.successor)) {
    return "gives way to its successor, " + flags.argument(legacy.successor) + ".";
  }
  if (!flags.boolean(legacy.name)) {
    return "is an earlier form, and is read as leaving out --all_reduce_spec.";
  }
  flags.set(*find_flag(legacy.successor), "nccl");
  return "is an earlier form, and is read as --all_reduce_spec=nccl.";
}

std::string drop_data_dir(const Legacy& legacy, FlagValues& flags) {
  if (!flags.boolean(legacy.name)) {
    return "has no effect: the images are real exactly when --data_dir is given.";
  }
  flags.unset(legacy.successor);
  return "is read as leaving out --data_dir, so the images are synthetic.";
}

std::string explain_pretrain_dir(const Legacy& legacy, FlagValues& flags) {
  if (flags.boolean("eval")) {
    return copy_value(legacy, flags);
  }
  return flags.has(legacy.successor)
             ? "is only read, and only while --train_dir has no checkpoint."
             : "is only read, so this run saves no checkpoint. Give --train_dir for that.";
}

constexpr Legacy kLegacies[] = {
    {"learning_rate", "init_learning_rate", copy_value},
    {"use_nccl", "all_reduce_spec", choose_nccl},
    {"nccl", "all_reduce_spec", choose_nccl},
    {"use_data_sets", "use_datasets", copy_value},
    {"cache_data", "datasets_repeat_cached_sample", copy_value},
    {"pretrain_dir", "train_dir", explain_pretrain_dir, /*stays=*/true},
    {"gpu_pending_cap", "gpu_kt_max_pending", copy_value},
    {"use_synthetic_gpu_images", "data_dir", drop_data_dir},
};

}  // namespace

std::vector<std::string> translate_legacy_flags(FlagValues& flags) {
  std::vector<std::string> notes;
  for (const Legacy& legacy : kLegacies) {
    if (flags.given(legacy.name)) {
      const std::string verdict = legacy.translate(legacy, flags);
      notes.push_back(flags.argument(legacy.name) + " " + verdict);
      if (!legacy.stays || flags.boolean("eval")) {
        flags.unset(legacy.name);
      }
    }
  }
  return notes;
}

}  // namespace cnnbench
