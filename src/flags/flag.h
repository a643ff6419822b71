#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// A flag is one typed constant in the header of its topic, and flags[kBatchSize] reads its value. Declaring
// it also enters it in the table from which the parser, the help, the notes and docs/flags.md all come.

namespace cnnbench::flags {

class Flag;
class FlagValues;

enum class FlagType : uint8_t { kBoolean, kInteger, kReal, kText, kChoice };

// What the run does with the path that a flag names. The parser checks all paths alike.
enum class PathUse : uint8_t {
  kNone,
  kInput,   // a file or a folder that is read
  kOutput,  // a file that is replaced
  kFolder,  // a folder, or the start of a name, below which the run names files itself
};

enum FlagTrait : uint32_t {
  // How a stored result is compared. A flag with none of these three is part of what was benchmarked, so
  // runs that differ in it are different cases.
  kHasOwnFact = 1U << 0,     // the result records its effect under another name
  kOutputOnly = 1U << 1,     // irrelevant to speed
  kProcedural = 1U << 2,     // says how or where the run was measured
  kNotRecorded = 1U << 3,    // left out of the result file's list of flags
  kJoinsReplicas = 1U << 4,  // in a study of scaling, the run of one replica may lack it

  // In a job of several processes
  kSameOnAllWorkers = 1U << 5,  // workers that differed in it would hang or drift apart
  kChiefsFile = 1U << 6,        // only the chief opens it, and a controller's value must match the chief's

  // In commands that start runs
  kNotForChildren = 1U << 7,  // the command reads it, and never passes it on
  kSetsRunLength = 1U << 8,
  kForOneRun = 1U << 9,  // several runs cannot share its value

  // The tests of all_reduce_benchmark in which it acts, and whether their processes must agree on it
  kInModelTest = 1U << 10,
  kInSweepTest = 1U << 11,
  kInPairsTest = 1U << 12,
  kInAllReduceTests = kInModelTest | kInSweepTest,
  kInAllLinkTests = kInAllReduceTests | kInPairsTest,
  kSameInLinkTests = 1U << 13,

  kHoldsCheckpoints = 1U << 14,
  kNamesSecret = 1U << 15,     // no hash of that file's contents may be stored
  kHoldsCommand = 1U << 16,    // a command line, with flags and perhaps secrets of its own
  kNotedAtDefault = 1U << 17,  // if it has no effect, it gets a note even when given at its default
  kEarlierName = 1U << 18,
  kBooleanInLogs = 1U << 19,  // in a command that a log echoes, it takes no next word but true or false
};

// What a run must be like for a flag to have an effect.
struct Condition {
  std::string_view text;                       // reads on after "acts only "
  bool (*holds)(const FlagValues&) = nullptr;  // null for a flag that only a command reads
};

// What a flag asks for with any value but its default, and this version cannot do.
struct MissingFeature {
  std::string_view what;  // reads on after "this version lacks "
  std::string_view remedy;
};

// A section of the help.
struct FlagGroup {
  int position = 0;  // among the sections
  std::string_view title;
  uint32_t traits = 0;  // of all its flags
  // Set if its flags are accepted only for the sake of old command lines. Reads on after "it ".
  std::string_view no_effect_because;
};

// Within these bounds, no count of examples or steps overflows. A double holds each exactly.
inline constexpr double kLargestCount = 1e15;
inline constexpr double kLargestBatch = std::numeric_limits<int32_t>::max();
inline constexpr double kMostEpochs = 1e8;
inline constexpr double kMostThreads = 4096;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct FlagProperties {
  std::string_view default_text;  // as it would be typed; empty: false for a boolean, else unset
  std::string_view choices;       // between commas
  std::vector<std::string> (*choices_from)() = nullptr;  // if another folder defines them
  // Values that the help lists. Unlike choices, they are checked by whoever uses the flag.
  std::vector<std::string> (*known_values)() = nullptr;
  double minimum = 0;
  double maximum = kLargestCount;

  PathUse path = PathUse::kNone;
  // An empty path is refused, unless the original's scripts pass one on purpose. Then it means unset, with a
  // note that ends in this.
  std::string_view if_empty;
  // Whether a file that starts with these bytes is an earlier output of this flag. Null: its extension tells.
  bool (*wrote)(std::string_view start) = nullptr;
  const Flag* loaded_by = nullptr;  // the flag with which a later run may read this output

  const Condition* acts = nullptr;  // null: always
  uint32_t traits = 0;
  const Flag* successor = nullptr;  // of an earlier name
  const MissingFeature* missing = nullptr;
};

// A row of the table, for code that treats all flags alike. Flags are compared by address.
class Flag : public FlagProperties {
 public:
  Flag(const Flag&) = delete;
  Flag& operator=(const Flag&) = delete;

  bool is(FlagTrait trait) const { return ((traits | group->traits) & trait) != 0; }
  std::vector<std::string> choice_list() const;

  const FlagGroup* group;
  std::string_view name;
  std::string_view help;
  FlagType type;
  bool is_list;  // takes any number of values, between commas

 protected:
  Flag(const FlagGroup& section, const char* spelling, const char* meaning, const FlagProperties& properties,
       FlagType value_type, bool takes_list);
};

template <FlagType Type, bool IsList = false, typename Enum = void>
struct TypedFlag : Flag {
  TypedFlag(const FlagGroup& section, const char* spelling, const char* meaning,
            const FlagProperties& properties = {})
      : Flag(section, spelling, meaning, properties, Type, IsList) {}
};

using BooleanFlag = TypedFlag<FlagType::kBoolean>;
using IntegerFlag = TypedFlag<FlagType::kInteger>;
using RealFlag = TypedFlag<FlagType::kReal>;
using TextFlag = TypedFlag<FlagType::kText>;
using IntegerListFlag = TypedFlag<FlagType::kInteger, true>;
using RealListFlag = TypedFlag<FlagType::kReal, true>;
using TextListFlag = TypedFlag<FlagType::kText, true>;
using NameFlag = TypedFlag<FlagType::kChoice>;  // a choice that is read as text
// Its choices must be in the order of the enum's values. If it has no default, one more value means unset.
template <typename Enum>
using EnumFlag = TypedFlag<FlagType::kChoice, false, Enum>;

using FlagList = std::initializer_list<const Flag*>;

std::span<const Flag* const> all_flags();      // in the order of the help
const Flag* find_flag(std::string_view name);  // null if there is none

// The command line cannot be read, as opposed to asking for something impossible.
class FlagSyntaxError : public UsageError {
 public:
  using UsageError::UsageError;
};

// A value for every flag: the given one, or its default.
class FlagValues {
 public:
  // What is unset reads as false, 0 or empty.
  bool operator[](const BooleanFlag& flag) const;
  int64_t operator[](const IntegerFlag& flag) const;
  double operator[](const RealFlag& flag) const { return real_if_set(flag).value_or(0); }
  std::string operator[](const TextFlag& flag) const { return text(flag); }
  std::string operator[](const NameFlag& flag) const { return text(flag); }
  std::vector<int64_t> operator[](const IntegerListFlag& flag) const;
  std::vector<double> operator[](const RealListFlag& flag) const;
  std::vector<std::string> operator[](const TextListFlag& flag) const;
  template <typename Enum>
  Enum operator[](const EnumFlag<Enum>& flag) const {
    return static_cast<Enum>(choice_index(flag));
  }
  std::optional<double> real_if_set(const RealFlag& flag) const;

  // These throw a FlagSyntaxError unless the flag takes that value.
  void set(const BooleanFlag& flag, std::same_as<bool> auto value) { parse(flag, value ? "true" : "false"); }
  void set(const IntegerFlag& flag, int64_t value) { parse(flag, std::to_string(value)); }
  void set(const RealFlag& flag, double value);
  void set(const TextFlag& flag, std::string_view value) { parse(flag, value); }
  void set(const NameFlag& flag, std::string_view value) { parse(flag, value); }
  template <typename Enum>
  void set(const EnumFlag<Enum>& flag, Enum value) {
    parse(flag, flag.choice_list().at(static_cast<size_t>(value)));
  }
  void parse(const Flag& flag, std::string_view text);
  void replace(const Flag& flag, std::string_view text);  // a given flag keeps its place among the arguments
  void unset(const Flag& flag);

  bool given(const Flag& flag) const;
  bool changed(const Flag& flag) const;                             // given, and not as its default
  bool has(const Flag& flag) const { return !text(flag).empty(); }  // neither unset nor empty
  bool acts(const Flag& flag) const;  // whether it can make a difference to this run

  std::string text(const Flag& flag) const;      // each value has one spelling
  std::string argument(const Flag& flag) const;  // "--model=resnet50", "--forward_only", "--nodropout"
  std::vector<std::string> arguments() const;    // of all given flags

 private:
  struct Entry {
    const Flag* flag = nullptr;
    std::string text;
  };

  size_t choice_index(const Flag& flag) const;

  std::vector<Entry> given_;
};

struct ParsedFlags {
  FlagValues values;
  std::vector<std::string> notes;
  std::vector<std::string> words;  // neither flags nor their values
};

using NoteSink = std::function<void(const std::string&)>;

// Values as absl reads them, which is as Python does. Each result is empty if the text is no such value.
std::optional<bool> parse_boolean(std::string_view text);     // true, t, 1, false, f, 0, in any case
std::optional<int64_t> parse_integer(std::string_view text);  // also 0x1F, 0o17 and 1_000; 010 is ten
std::optional<double> parse_real(std::string_view text);      // also 1e-4, inf and nan

// The trimmed items between commas. Blank text has none.
std::vector<std::string> parse_list(std::string_view text);

}  // namespace cnnbench::flags
