#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/flag.h"

namespace cnnbench {

// The command line cannot be read, as opposed to asking for something impossible.
class FlagSyntaxError : public UsageError {
 public:
  using UsageError::UsageError;
};

// A value for every flag of the table. Asking for a name that is not in it is a std::logic_error.
class FlagValues {
 public:
  // Throws a FlagSyntaxError unless `text` is a value that the flag takes.
  void set(const Flag& flag, std::string_view text);
  // The same for a given flag, which keeps its place among the arguments.
  void replace(const Flag& flag, std::string_view text);
  void unset(std::string_view name);

  bool given(std::string_view name) const;
  bool changed(std::string_view name) const;                             // given, and not as its default
  bool has(std::string_view name) const { return !text(name).empty(); }  // neither unset nor empty
  bool is(std::string_view name, std::string_view value) const { return text(name) == value; }

  // Whether the flag can make a difference to this run.
  bool acts(const Flag& flag) const { return flag.acts == nullptr || flag.acts->holds(*this); }

  // A choice is spelt as in the table. What is unset reads as empty, false or 0.
  std::string text(std::string_view name) const;
  bool boolean(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  std::optional<double> real_if_set(std::string_view name) const;
  std::vector<std::string> list(std::string_view name) const;

  // "--model=resnet50", "--forward_only", "--nodropout"
  std::string argument(std::string_view name) const;
  // Those of all given flags.
  std::vector<std::string> arguments() const;

 private:
  struct Entry {
    const Flag* flag = nullptr;
    std::string text;
  };

  const Entry* find(const Flag& flag) const;

  std::vector<Entry> given_;
};

}  // namespace cnnbench
