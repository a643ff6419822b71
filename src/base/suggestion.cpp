#include "base/suggestion.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/text.h"

namespace cnnbench {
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

}  // namespace cnnbench
