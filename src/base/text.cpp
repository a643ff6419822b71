#include "base/text.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

namespace cnnbench::inline base {

std::string format_arguments(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) {
    return formatted("{} bytes", bytes);
  }
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) {
    amount /= 1024;
  }
  return formatted("{:.2f} {}", amount, kUnits.at(unit));
}

std::string join(std::span<const std::string> words, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    text += i == 0 ? "" : separator;
    text += words[i];
  }
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> fields;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    fields.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  fields.emplace_back(text);
  return fields;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string folded(text);
  for (char& c : folded) {
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return folded;
}

std::string describe_errno(int code) { return std::generic_category().message(code); }

namespace {

// Without what people most often get wrong: case and separators.
std::string essence(std::string_view word) {
  std::string text = lower_case(word);
  std::erase_if(text, [](char c) { return c == '_' || c == '-' || c == '"' || c == '\''; });
  return text;
}

// Characters to insert, delete or replace, or neighbours to swap.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({row[j - 1] + 1, above[j] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Lower is better: slips first, then longer names that start with the word, then those that contain it.
std::optional<std::pair<int, size_t>> remoteness(std::string_view word, std::string_view candidate) {
  const size_t allowed_edits = std::max<size_t>(1, word.size() / 3);
  if (word.size() <= candidate.size() + allowed_edits) {
    if (const size_t edits = edit_distance(word, candidate); edits <= allowed_edits) {
      return std::pair(0, edits);
    }
  }
  if (word.size() >= 3 && candidate.find(word) != std::string_view::npos) {
    return std::pair(candidate.starts_with(word) ? 1 : 2, candidate.size());
  }
  return std::nullopt;
}

}  // namespace

std::string did_you_mean(std::string_view word, std::span<const std::string> candidates,
                         std::string_view prefix) {
  const std::string wanted = essence(word);
  std::string question;
  std::optional<std::pair<int, size_t>> best;
  for (const std::string& candidate : candidates) {
    const auto distance = remoteness(wanted, essence(candidate));
    if (distance && (!best || distance < best)) {
      best = distance;
      question = "Did you mean " + std::string(prefix) + candidate + "? ";
    }
  }
  return question;
}

}  // namespace cnnbench::inline base
