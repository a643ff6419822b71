#include "flags/flag.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "flags/configure.h"

namespace cnnbench::flags {
namespace {

bool is_digit(char c, int base) { return (c >= '0' && c <= '9') || (base == 16 && c >= 'a' && c <= 'f'); }

// A number taken apart for from_chars, which knows neither plus signs, prefixes nor underscores.
struct Numeral {
  std::string text;
  int base = 10;
};

std::optional<Numeral> read_numeral(std::string_view raw) {
  const std::string folded = lower_case(trim(raw));
  std::string_view rest = folded;
  Numeral numeral;
  if (rest.starts_with('-') || rest.starts_with('+')) {
    numeral.text = rest.starts_with('-') ? "-" : "";
    rest.remove_prefix(1);
  }
  if (rest.starts_with("0x") || rest.starts_with("0o")) {
    numeral.base = rest[1] == 'x' ? 16 : 8;
    rest.remove_prefix(2);
  }
  if (rest.starts_with('-')) {
    return std::nullopt;
  }
  for (size_t i = 0; i < rest.size(); ++i) {
    const bool separates_digits = rest[i] == '_' && i > 0 && i + 1 < rest.size() &&
                                  is_digit(rest[i - 1], numeral.base) && is_digit(rest[i + 1], numeral.base);
    if (!separates_digits) {
      numeral.text += rest[i];
    }
  }
  return numeral;
}

template <typename Number, typename... Base>
std::optional<Number> convert_whole(const std::string& text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number, base...);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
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
  const std::vector<std::string> choices = flag.choice_list();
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

template <typename Number>
std::vector<Number> parse_numbers(std::string_view list, std::optional<Number> (*parse)(std::string_view)) {
  std::vector<Number> numbers;
  for (const std::string& item : parse_list(list)) {
    numbers.push_back(parse(item).value());
  }
  return numbers;
}

// The flags of each header come in the order of their declarations.
std::vector<const Flag*>& declared_flags() {
  static std::vector<const Flag*> flags;
  return flags;
}

}  // namespace

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "t" || word == "1") {
    return true;
  }
  if (word == "false" || word == "f" || word == "0") {
    return false;
  }
  return std::nullopt;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  const std::optional<Numeral> numeral = read_numeral(text);
  return numeral ? convert_whole<int64_t>(numeral->text, numeral->base) : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) {
  const std::optional<Numeral> numeral = read_numeral(text);
  return numeral && numeral->base == 10 ? convert_whole<double>(numeral->text) : std::nullopt;
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  if (!trim(text).empty()) {
    for (const std::string& item : split(text, ',')) {
      items.emplace_back(trim(item));
    }
  }
  return items;
}

Flag::Flag(const FlagGroup& section, const char* spelling, const char* meaning,
           const FlagProperties& properties, FlagType value_type, bool takes_list)
    : FlagProperties(properties),
      group(&section),
      name(spelling),
      help(meaning),
      type(value_type),
      is_list(takes_list) {
  declared_flags().push_back(this);
}

std::vector<std::string> Flag::choice_list() const {
  return choices_from != nullptr ? choices_from() : parse_list(choices);
}

// This file includes every topic through configure.h, so the table is complete in any program that links it.
std::span<const Flag* const> all_flags() {
  static const std::vector<const Flag*> kSorted = [] {
    std::vector<const Flag*> flags = declared_flags();
    std::ranges::stable_sort(flags, {}, [](const Flag* flag) { return flag->group->position; });
    return flags;
  }();
  return kSorted;
}

const Flag* find_flag(std::string_view name) {
  const auto found = std::ranges::find(all_flags(), name, &Flag::name);
  return found == all_flags().end() ? nullptr : *found;
}

bool FlagValues::operator[](const BooleanFlag& flag) const { return text(flag) == "true"; }

int64_t FlagValues::operator[](const IntegerFlag& flag) const {
  return parse_integer(text(flag)).value_or(0);
}

std::optional<double> FlagValues::real_if_set(const RealFlag& flag) const { return parse_real(text(flag)); }

std::vector<int64_t> FlagValues::operator[](const IntegerListFlag& flag) const {
  return parse_numbers(text(flag), parse_integer);
}

std::vector<double> FlagValues::operator[](const RealListFlag& flag) const {
  return parse_numbers(text(flag), parse_real);
}

std::vector<std::string> FlagValues::operator[](const TextListFlag& flag) const {
  return parse_list(text(flag));
}

size_t FlagValues::choice_index(const Flag& flag) const {
  const std::vector<std::string> choices = flag.choice_list();
  return std::ranges::find(choices, text(flag)) - choices.begin();
}

void FlagValues::set(const RealFlag& flag, double value) { parse(flag, formatted("{}", value)); }

void FlagValues::parse(const Flag& flag, std::string_view text) {
  Entry entry{.flag = &flag, .text = canonical(flag, text)};
  unset(flag);
  given_.push_back(std::move(entry));
}

void FlagValues::replace(const Flag& flag, std::string_view text) {
  std::ranges::find(given_, &flag, &Entry::flag)->text = canonical(flag, text);
}

void FlagValues::unset(const Flag& flag) {
  std::erase_if(given_, [&](const Entry& entry) { return entry.flag == &flag; });
}

bool FlagValues::given(const Flag& flag) const {
  return std::ranges::find(given_, &flag, &Entry::flag) != given_.end();
}

bool FlagValues::changed(const Flag& flag) const {
  return given(flag) && text(flag) != canonical_default(flag);
}

bool FlagValues::acts(const Flag& flag) const {
  return flag.acts == nullptr || (flag.acts->holds != nullptr && flag.acts->holds(*this));
}

std::string FlagValues::text(const Flag& flag) const {
  const auto entry = std::ranges::find(given_, &flag, &Entry::flag);
  return entry != given_.end() ? entry->text : canonical_default(flag);
}

std::string FlagValues::argument(const Flag& flag) const {
  if (flag.type == FlagType::kBoolean) {
    return (text(flag) == "true" ? "--" : "--no") + std::string(flag.name);
  }
  return "--" + std::string(flag.name) + "=" + text(flag);
}

std::vector<std::string> FlagValues::arguments() const {
  std::vector<std::string> words;
  words.reserve(given_.size());
  for (const Entry& entry : given_) {
    words.push_back(argument(*entry.flag));
  }
  return words;
}

}  // namespace cnnbench::flags
