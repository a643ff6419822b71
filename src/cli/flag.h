#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

class FlagValues;

enum class FlagType : uint8_t { kBoolean, kInteger, kReal, kText, kChoice };

// What becomes of the path that a kText flag names. The parser checks all paths alike: see cli/path_flags.h.
enum class PathUse : uint8_t {
  kNone,
  kInput,   // a file or a folder that is read
  kOutput,  // a file that is replaced
  kFolder,  // a folder, or the start of a name, below which the run names files itself
};

// What a run must be like for a flag to matter.
struct Condition {
  std::string_view text;  // reads on after "acts only "
  bool (*holds)(const FlagValues&) = nullptr;
};

// For a flag that only a command reads, which takes it out before anything asks.
inline bool never_in_a_run(const FlagValues& /*flags*/) { return false; }

// The largest whole number that a flag may take unless it says otherwise. A double holds it exactly, and
// sums of a few cannot overflow.
inline constexpr double kLargestCount = 1e15;

// A row of the table from which the parser, the help, the notes and docs/flags.md all come.
struct Flag {
  std::string_view name;
  FlagType type = FlagType::kBoolean;
  PathUse path = PathUse::kNone;
  // An empty path is refused, unless the original's scripts pass one on purpose. Then it means unset, with a
  // note that ends in this.
  std::string_view if_empty;
  std::string_view default_text;  // as it would be typed; empty: false for a boolean, else unset
  std::string_view choices;       // of a kChoice, between commas
  double minimum = 0;             // of a number
  double maximum = kLargestCount;
  bool is_list = false;  // takes any number of such values, between commas
  // For values that other folders define. The help lists them; whoever uses the flag checks them.
  std::vector<std::string> (*known_values)() = nullptr;
  const Condition* acts = nullptr;  // null: always
  std::string_view help;
};

struct FlagGroup {
  std::string_view title;
  std::span<const Flag> flags;
  // Set for flags that are accepted only for the sake of old command lines. Reads on after "it ".
  std::string_view no_effect_because;
  bool renamed = false;  // its flags are translated by cli/config/legacy_flags.h
};

// In the order of the help.
std::span<const FlagGroup> flag_groups();
std::span<const Flag* const> all_flags();

const Flag* find_flag(std::string_view name);  // null if there is none

}  // namespace cnnbench
