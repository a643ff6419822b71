#include "cli/flag_values.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/format.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "cli/flag_text.h"

namespace cnnbench {
namespace {

const Flag& flag_named(std::string_view name) {
  const Flag* flag = find_flag(name);
  if (flag == nullptr) {
    throw std::logic_error("the flag table has no --" + std::string(name));
  }
  return *flag;
}

[[noreturn]] void reject(const Flag& flag, std::string_view text, std::string_view reason) {
  throw FlagSyntaxError(formatted("--{}={}: {}", flag.name, text, reason));
}

void require_in_range(const Flag& flag, std::string_view text, double number) {
  if (std::isnan(number)) {
    reject(flag, text, "give a number.");
  }
  if (number < flag.minimum) {
    reject(flag, text, formatted("give at least {}.", flag.minimum));
  }
  if (number > flag.maximum) {
    reject(flag, text, formatted("give at most {}.", flag.maximum));
  }
}

std::string matching_choice(const Flag& flag, std::string_view text) {
  const std::vector<std::string> choices = split(flag.choices, ',');
  for (const std::string& choice : choices) {
    if (lower_case(choice) == lower_case(text)) {
      return choice;
    }
  }
  if (text.empty() && flag.default_text.empty()) {
    return "";
  }
  reject(flag, text,
         "no such value. " + did_you_mean(text, choices) + "Choose from " + join(choices, ", ") + ".");
}

// One spelling for each value, so that values can be compared as text.
std::string canonical_item(const Flag& flag, std::string_view text) {
  switch (flag.type) {
    case FlagType::kBoolean:
      if (const std::optional<bool> value = parse_boolean(text)) {
        return *value ? "true" : "false";
      }
      reject(flag, text, "give true or false.");
    case FlagType::kInteger:
      if (const std::optional<int64_t> value = parse_integer(text)) {
        require_in_range(flag, text, static_cast<double>(*value));
        return std::to_string(*value);
      }
      reject(flag, text, "give a whole number of at most 18 digits, such as 32.");
    case FlagType::kReal:
      if (const std::optional<double> value = parse_real(text)) {
        require_in_range(flag, text, *value);
        return formatted("{}", *value);
      }
      reject(flag, text, "give a number, such as 0.5 or 1e-4.");
    case FlagType::kChoice:
      return matching_choice(flag, text);
    case FlagType::kText:
      break;
  }
  return std::string(text);
}

std::string canonical(const Flag& flag, std::string_view text) {
  if (!flag.is_list) {
    return canonical_item(flag, text);
  }
  std::vector<std::string> items = parse_list(text);
  for (std::string& item : items) {
    item = canonical_item(flag, item);
  }
  return join(items, ",");
}

std::string canonical_default(const Flag& flag) {
  if (flag.default_text.empty()) {
    return flag.type == FlagType::kBoolean ? "false" : "";
  }
  return canonical(flag, flag.default_text);
}

}  // namespace

void FlagValues::set(const Flag& flag, std::string_view text) {
  Entry entry{.flag = &flag, .text = canonical(flag, text)};
  unset(flag.name);
  given_.push_back(std::move(entry));
}

void FlagValues::replace(const Flag& flag, std::string_view text) {
  std::ranges::find(given_, &flag, &Entry::flag)->text = canonical(flag, text);
}

void FlagValues::unset(std::string_view name) {
  std::erase_if(given_, [flag = &flag_named(name)](const Entry& entry) { return entry.flag == flag; });
}

const FlagValues::Entry* FlagValues::find(const Flag& flag) const {
  const auto entry = std::ranges::find(given_, &flag, &Entry::flag);
  return entry == given_.end() ? nullptr : &*entry;
}

bool FlagValues::given(std::string_view name) const { return find(flag_named(name)) != nullptr; }

bool FlagValues::changed(std::string_view name) const {
  return !is(name, canonical_default(flag_named(name)));
}

std::string FlagValues::text(std::string_view name) const {
  const Flag& flag = flag_named(name);
  const Entry* entry = find(flag);
  return entry != nullptr ? entry->text : canonical_default(flag);
}

bool FlagValues::boolean(std::string_view name) const { return is(name, "true"); }

int64_t FlagValues::integer(std::string_view name) const { return parse_integer(text(name)).value_or(0); }

double FlagValues::real(std::string_view name) const { return real_if_set(name).value_or(0); }

std::optional<double> FlagValues::real_if_set(std::string_view name) const { return parse_real(text(name)); }

std::vector<std::string> FlagValues::list(std::string_view name) const { return parse_list(text(name)); }

std::string FlagValues::argument(std::string_view name) const {
  if (flag_named(name).type == FlagType::kBoolean) {
    return (boolean(name) ? "--" : "--no") + std::string(name);
  }
  return "--" + std::string(name) + "=" + text(name);
}

std::vector<std::string> FlagValues::arguments() const {
  std::vector<std::string> words;
  words.reserve(given_.size());
  for (const Entry& entry : given_) {
    words.push_back(argument(entry.flag->name));
  }
  return words;
}

}  // namespace cnnbench
