#include "suite/toml_file.h"

#include <strings.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "formats/json_nesting.h"
#include "report/secrets.h"

// Its assertions fire on some malformed input, which it goes on to report properly.
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace cnnbench {
namespace {

constexpr size_t kLongestLine = 4096;

// What the lines so far have left open.
struct TomlScan {
  std::string quote;
  int brackets = 0;
  int dots = 0;  // in this key
  int deepest = 0;

  // The library recurses once for each bracket, and for each dot of a key.
  void count(char c) {
    brackets = std::max(brackets + (c == '[' || c == '{' ? 1 : 0) - (c == ']' || c == '}' ? 1 : 0), 0);
    dots = c == '=' || c == ',' ? 0 : dots + (c == '.' ? 1 : 0);
    deepest = std::max(deepest, brackets + dots);
  }
};

// Mends what stands outside quotes and comments.
std::string mend_line(std::string line, TomlScan& scan) {
  std::string& quote = scan.quote;
  scan.dots = 0;
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  const auto in_word = [&](size_t i) {
    return i < line.size() && (std::isalnum(static_cast<unsigned char>(line[i])) != 0 || line[i] == '_');
  };
  for (size_t i = 0; i < line.size(); ++i) {
    const std::string_view rest = std::string_view(line).substr(i);
    if (quote.empty()) {
      scan.count(line[i]);
    }
    if (!quote.empty()) {
      // A text in triple quotes may end with quotes of its own.
      if (rest.starts_with(quote) && !(quote.size() == 3 && rest.substr(1).starts_with(quote))) {
        i += std::exchange(quote, "").size() - 1;
      } else if (line[i] == '\\' && quote[0] == '"') {
        ++i;
      }
    } else if (line[i] == '#') {
      break;
    } else if (line[i] == '"' || line[i] == '\'') {
      quote.assign(rest.starts_with(std::string(3, line[i])) ? 3 : 1, line[i]);
      i += quote.size() - 1;
    } else if (rest.starts_with(kNoBreakSpace)) {
      line.replace(i, kNoBreakSpace.size(), " ");
    } else if (i > 0 && !in_word(i - 1)) {
      for (const std::string_view truth : {"true", "false"}) {
        if (strncasecmp(&line[i], truth.data(), truth.size()) == 0 && !in_word(i + truth.size())) {
          line.replace(i, truth.size(), truth);
        }
      }
    }
  }
  if (quote.size() == 1) {
    quote.clear();
  }
  return line;
}

std::string place_in(const std::string& file, size_t line) { return formatted("{}:{}: ", file, line); }

std::string value_text(const toml::node& node, const std::string& place) {
  if (const auto* text = node.as_string()) {
    if (text->get().find('\0') != std::string::npos) {
      throw UsageError(place + "the text holds a null character. Remove it.");
    }
    return text->get();
  }
  if (const auto* integer = node.as_integer()) {
    return std::to_string(integer->get());
  }
  if (const auto* real = node.as_floating_point()) {
    return formatted("{}", real->get());
  }
  if (const auto* truth = node.as_boolean()) {
    return truth->get() ? "true" : "false";
  }
  throw UsageError(place + (node.is_value() ? "this reads as a date or a time. Put it in quotes."
                                            : "a list may hold only text, numbers, true and false."));
}

TomlEntry entry_of(std::string key, const toml::node& node, const std::string& file) {
  using enum TomlEntry::Kind;
  TomlEntry entry{.key = std::move(key), .place = place_in(file, node.source().begin.line)};
  if (const toml::table* table = node.as_table()) {
    entry.kind = kTable;
    std::vector<std::pair<std::string, const toml::node*>> members;
    for (const auto& [name, member] : *table) {
      members.emplace_back(name.str(), &member);
    }
    std::ranges::stable_sort(members, {}, [](const auto& member) {
      return std::pair(member.second->source().begin.line, member.second->source().begin.column);
    });
    for (const auto& [name, member] : members) {
      entry.entries.push_back(entry_of(name, *member, file));
    }
  } else if (const toml::array* list = node.as_array()) {
    entry.kind = list->is_array_of_tables() ? kTableList : kList;
    for (const toml::node& item : *list) {
      if (entry.kind == kTableList) {
        entry.entries.push_back(entry_of("", item, file));
      } else {
        entry.values.push_back(value_text(item, place_in(file, item.source().begin.line)));
      }
    }
  } else {
    entry.values = {value_text(node, entry.place)};
  }
  return entry;
}

std::string_view syntax_remedy(std::string_view line, std::string_view fault) {
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  if (has(fault, "redefine")) {
    return line.starts_with('[') ? "Start each case with [[case]], in double brackets."
                                 : "Give it once; a list in [ ] sweeps several values.";
  }
  if (has(fault, "utf-8")) {
    return "Save the file as UTF-8.";
  }
  if (has(fault, "escape")) {
    return "Put text with a backslash in 'single quotes'.";
  }
  return "A line reads key = value, with text in \"plain quotes\", a decimal point, and lists in [ ].";
}

}  // namespace

TomlEntry parse_toml(std::span<const std::string> lines, const std::string& file) {
  std::string text;
  TomlScan scan;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (lines[index].size() > kLongestLine) {
      throw UsageError(formatted("{}the line is longer than {} bytes. Break it.", place_in(file, index + 1),
                                 kLongestLine));
    }
    text += mend_line(lines[index], scan) + "\n";
    if (scan.deepest > kMostJsonLevels) {
      throw UsageError(
          formatted("{}this is nested more than {} deep. Close each [ and {{, and put text in quotes.",
                    place_in(file, index + 1), kMostJsonLevels));
    }
  }
  try {
    return entry_of("", toml::parse(text), file);
  } catch (const toml::parse_error& error) {
    const size_t number = std::clamp<size_t>(error.source().begin.line, 1, lines.size());
    const std::string_view line = trim(lines[number - 1]);
    const size_t value = line.find('=') + 1;  // may be a launcher
    const std::string shown =
        std::string(line.substr(0, value)) + command_without_secrets(line.substr(value));
    throw UsageError(formatted("{}{}. {}\n       {}", place_in(file, number), error.description(),
                               syntax_remedy(line, error.description()), shown.substr(0, 200)));
  }
}

}  // namespace cnnbench
