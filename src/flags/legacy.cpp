#include "flags/legacy.h"

namespace cnnbench::flags {
namespace {

// Each of these returns what the note says after the old flag.

std::string copy_value(const Flag& old, FlagValues& flags) {
  const std::string value = flags.text(old);
  if (flags.given(*old.successor) && flags.text(*old.successor) != value) {
    throw UsageError(flags.argument(old) + " contradicts " + flags.argument(*old.successor) +
                     ", which is its newer name. Give only the second.");
  }
  flags.parse(*old.successor, value);
  return "is an earlier name, and is read as " + flags.argument(*old.successor) + ".";
}

std::string choose_nccl(const Flag& old, FlagValues& flags) {
  if (flags[kVariableUpdate] != VariableUpdate::kReplicated) {
    return "has no effect here: it acts only with --variable_update=replicated.";
  }
  if (flags.has(*old.successor)) {
    return "gives way to its successor, " + flags.argument(*old.successor) + ".";
  }
  if (flags.text(old) == "false") {
    return "is an earlier form, and is read as leaving out --all_reduce_spec.";
  }
  flags.set(kAllReduceSpec, "nccl");
  return "is an earlier form, and is read as --all_reduce_spec=nccl.";
}

std::string drop_data_dir(FlagValues& flags) {
  if (!flags[kUseSyntheticGpuImages]) {
    return "has no effect: the images are real exactly when --data_dir is given.";
  }
  flags.unset(kDataDir);
  return "is read as leaving out --data_dir, so the images are synthetic.";
}

std::string translate(const Flag& old, FlagValues& flags) {
  if (old.successor == &kAllReduceSpec) {
    return choose_nccl(old, flags);
  }
  if (&old == &kUseSyntheticGpuImages) {
    return drop_data_dir(flags);
  }
  if (&old == &kPretrainDir && !flags[kEval]) {
    return flags.has(kTrainDir) ? "is only read, and only while --train_dir has no checkpoint."
                                : "is only read, so this run saves no checkpoint. Give --train_dir for that.";
  }
  return copy_value(old, flags);
}

}  // namespace

std::vector<std::string> translate_legacy_flags(FlagValues& flags) {
  std::vector<std::string> notes;
  for (const Flag* old : all_flags()) {
    if (old->successor != nullptr && flags.given(*old)) {
      const std::string verdict = translate(*old, flags);
      notes.push_back(flags.argument(*old) + " " + verdict);
      if (old != &kPretrainDir || flags[kEval]) {  // without --eval, the run reads --pretrain_dir itself
        flags.unset(*old);
      }
    }
  }
  return notes;
}

}  // namespace cnnbench::flags
