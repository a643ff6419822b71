#include "cli/config/idle_flags.h"

#include "cli/flags/groups.h"

namespace cnnbench {

std::vector<std::string> notes_on_idle_flags(const FlagValues& flags) {
  std::vector<std::string> notes;
  for (const FlagGroup& group : flag_groups()) {
    const bool tunes_tensorflow =
        group.title == kTensorFlowFlags.title || group.title == kMklTuningFlags.title;
    for (const Flag& flag : group.flags) {
      if (!group.no_effect_because.empty() && flags.given(flag.name)) {
        notes.push_back("--" + std::string(flag.name) + " has no effect: it " +
                        std::string(group.no_effect_because) + ".");
      } else if (tunes_tensorflow && flags.given(flag.name) && !flags.acts(flag)) {
        notes.push_back("--" + std::string(flag.name) + " has no effect here: it acts only " +
                        std::string(flag.acts->text) + ".");
      } else if (flags.changed(flag.name) && !flags.acts(flag)) {
        notes.push_back(flags.argument(flag.name) + " has no effect here: it acts only " +
                        std::string(flag.acts->text) + ".");
      }
    }
  }
  return notes;
}

}  // namespace cnnbench
