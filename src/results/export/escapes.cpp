#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdint>
#include <vector>

#include "base/text.h"
#include "results/export/tables.h"

namespace cnnbench::results {
namespace {

constexpr char32_t kNoCharacter = 0xFFFF;

bool continues_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

// The character that starts `text`, and its length.
std::pair<char32_t, size_t> first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) {
    return {lead, 1};
  }
  if (length == 1 || length > std::min<size_t>(4, text.size()) ||
      !std::ranges::all_of(text.substr(1, length - 1), continues_character)) {
    return {kNoCharacter, 1};
  }
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    code = code << 6 | (byte & 0x3F);
  }
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= kLeast[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return {valid ? code : kNoCharacter, length};
}

}  // namespace

std::string one_line(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    const bool steers = code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
                        (code >= 0x2066 && code <= 0x2069);
    line += code == 0xFFFE || code == kNoCharacter ? "\uFFFD" : steers ? " " : text.substr(0, length);
    text.remove_prefix(length);
  }
  return line;
}

std::string shortened(std::string_view text, size_t most) {
  std::string line = one_line(text);
  std::vector<size_t> starts;
  for (size_t i = 0; i < line.size(); ++i) {
    if (!continues_character(line[i])) {
      starts.push_back(i);
    }
  }
  if (starts.size() <= most) {
    return line;
  }
  return line.substr(0, starts[(most - 1) / 2]) + "\u2026" + line.substr(starts[starts.size() - most / 2]);
}

std::string csv_text(std::string_view text) {
  std::string cell = one_line(text);
  if (const std::string_view start = trim(cell);
      !start.empty() && std::string_view("=+-@").find(start.front()) != std::string_view::npos) {
    cell.insert(0, "'");
  }
  // A spreadsheet in much of Europe splits at semicolons.
  if (cell.find_first_of(",;\"") == std::string::npos) {
    return cell;
  }
  return "\"" + join(split(cell, '"'), "\"\"") + "\"";
}

std::string markdown_text(std::string_view text) {
  std::string escaped;
  const std::string line = one_line(text);
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const auto is_letter = [&](size_t at) {
      return at < line.size() && std::isalnum(static_cast<uint8_t>(line[at])) != 0;
    };
    if (c == '<' || c == '&') {
      escaped += c == '<' ? "&lt;" : "&amp;";
      continue;
    }
    // Within a word, an underscore starts no emphasis. At the start, more can open a block.
    if (std::string_view("\\`*[]|~$").find(c) != std::string_view::npos ||
        (c == '_' && !(is_letter(i - 1) && is_letter(i + 1))) ||
        (i == 0 && std::string_view("#>+-").find(c) != std::string_view::npos)) {
      escaped += '\\';
    }
    escaped += c;
  }
  return escaped;
}

std::string markup_text(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string escaped;
  for (const char& c : one_line(text)) {
    const size_t special = kSpecial.find(c);
    escaped += special == std::string_view::npos ? std::string_view(&c, 1) : kEntities[special];
  }
  return escaped;
}

}  // namespace cnnbench::results
