#include <algorithm>
#include <cctype>
#include <functional>

#include "base/text.h"
#include "results/stored/log_lines.h"

namespace cnnbench::results {
namespace {

constexpr size_t kMostPrefixFields = 48;

struct PrefixField {
  std::string_view text;
  char before = ' ';
  char after = ' ';
  bool is_label = false;  // as in "node7: " of pdsh and "worker_1 | " of Compose
};

using PrefixFields = std::vector<PrefixField>;

bool is_digit_at(std::string_view text, size_t at) {
  return at < text.size() && text[at] >= '0' && text[at] <= '9';
}

bool is_word_at(std::string_view text, size_t at) {
  return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
}

// Host names, dates and times of day have punctuation inside.
bool joins_field_at(std::string_view text, size_t at) {
  const auto two_digits = [&](size_t first) {
    return is_digit_at(text, first) && is_digit_at(text, first + 1);
  };
  const char c = text[at];
  return ((c == '-' || c == '.') && is_word_at(text, at + 1)) ||
         ((c == ':' || c == '/') && at >= 2 && two_digits(at - 2) && two_digits(at + 1));
}

PrefixFields fields_of(std::string_view text) {
  const auto mark_at = [&](size_t at) { return at >= text.size() || text[at] == '\t' ? ' ' : text[at]; };
  PrefixFields fields;
  for (size_t at = 0; at < text.size() && fields.size() < kMostPrefixFields; ++at) {
    if (!is_word_at(text, at)) {
      continue;
    }
    const size_t start = at;
    while (at < text.size() && (is_word_at(text, at) || joins_field_at(text, at))) {
      ++at;
    }
    const char before = start == 0 ? ' ' : mark_at(start - 1);
    const bool ends_label =
        (mark_at(at) == ':' && mark_at(at + 1) == ' ') || trim(text.substr(at, 40)).starts_with('|');
    fields.push_back({text.substr(start, at - start), before, mark_at(at), before == ' ' && ends_label});
  }
  return fields;
}

PrefixField field_at(std::span<const PrefixField> fields, size_t place, bool from_end) {
  return place < fields.size() ? fields[from_end ? fields.size() - 1 - place : place] : PrefixField{};
}

// With the punctuation around each field, so that a "2" in a message is not taken for rank 2.
std::string writer_key(std::span<const PrefixField> fields, std::span<const size_t> places, bool from_end) {
  std::string key;
  for (const size_t place : places) {
    const PrefixField field = field_at(fields, place, from_end);
    key.append(1, field.before).append(field.text).append(1, field.after);
  }
  return key;
}

// A word that is no part of a date, and no level such as INFO or absl's I1109.
bool could_be_host(std::string_view word) {
  constexpr std::string_view kCalendar =
      " Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Mon Tue Wed Thu Fri Sat Sun ";
  if (word.empty() || is_digit_at(word, 0)) {
    return std::ranges::count(word, '.') == 3;  // an address
  }
  const bool is_level = word.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") == std::string_view::npos ||
                        (word.size() == 5 && word[0] == 'I' && is_digit_at(word, 1));
  return !is_level && (word.size() != 3 || kCalendar.find(word) == std::string_view::npos);
}

// What comes of sorting the anchors by one field.
class FieldTest {
 public:
  void add(std::string_view value, double position) {
    const auto [entry, is_new] = piles_.try_emplace(value);
    Pile& pile = entry->second;
    if (is_new) {
      has_rank_zero_ |= !value.empty() && value.find_first_not_of('0') == std::string_view::npos;
      only_hosts_ &= value.empty() || could_be_host(value);
    }
    restarts_ += is_new || position <= pile.last ? 1 : 0;
    pile.last = position;
    // Patience sorting: a line continues the piece that has come furthest without passing it.
    const auto piece = std::ranges::upper_bound(pile.ends, position, std::greater());
    if (piece == pile.ends.end()) {
      pile.ends.push_back(position);
      ++pieces_;
    } else {
      *piece = position;
    }
  }

  // Every run is cut at least once already, so more lines cannot save this field.
  bool is_hopeless(const FieldTest& unsorted) const { return pieces_ >= 2 * unsorted.pieces_; }

  bool tells_writers_apart(const FieldTest& unsorted) const {
    if (piles_.size() < 2 || is_hopeless(unsorted)) {
      return false;
    }
    if (pieces_ > unsorted.pieces_) {
      return 2 * restarts_ <= unsorted.restarts_;  // a few lines lost their prefix where processes collided
    }
    // Where no lines alternate, a date or a process number leaves runs whole too.
    return restarts_ < unsorted.restarts_ || has_rank_zero_ || only_hosts_;
  }

 private:
  struct Pile {
    std::vector<double> ends;  // of its pieces, in descending order
    double last = 0;
  };

  std::unordered_map<std::string_view, Pile> piles_;
  size_t pieces_ = 0;    // the fewest rising sequences of positions that hold all lines
  size_t restarts_ = 0;  // lines that do not continue the line before them in their pile
  bool has_rank_zero_ = false;
  bool only_hosts_ = true;
};

std::vector<size_t> writer_places(std::span<const AnchorLine> anchors, size_t places, bool from_end) {
  FieldTest unsorted;
  for (const AnchorLine& anchor : anchors) {
    unsorted.add("", anchor.position);
  }
  std::vector<FieldTest> sorts(places);
  for (const AnchorLine& anchor : anchors) {
    const PrefixFields fields = fields_of(anchor.prefix);
    for (size_t place = 0; place < places; ++place) {
      if (!sorts[place].is_hopeless(unsorted)) {
        sorts[place].add(field_at(fields, place, from_end).text, anchor.position);
      }
    }
  }
  std::vector<size_t> telling;
  for (size_t place = 0; place < places; ++place) {
    if (sorts[place].tells_writers_apart(unsorted)) {
      telling.push_back(place);
    }
  }
  return telling;
}

std::string host_among(const PrefixFields& fields, std::span<const size_t> places, bool from_end) {
  for (const size_t place : places) {
    if (const std::string_view word = field_at(fields, place, from_end).text; could_be_host(word)) {
      return std::string(word);
    }
  }
  const auto label = std::ranges::find_if(
      fields, [](const PrefixField& field) { return field.is_label && could_be_host(field.text); });
  return label == fields.end() ? "" : std::string(label->text);
}

}  // namespace

size_t count_prefix_fields(std::string_view text) { return fields_of(text).size(); }

LogWriters::LogWriters(std::span<const AnchorLine> anchors) {
  for (const AnchorLine& anchor : anchors) {
    lengths_.insert(count_prefix_fields(anchor.prefix));
  }
  places_ = writer_places(anchors, most_fields(), /*from_end=*/false);
  if (places_.empty() && lengths_.size() > 1) {
    from_end_ = true;
    places_ = writer_places(anchors, most_fields(), from_end_);
  }
  for (const AnchorLine& anchor : anchors) {
    const PrefixFields fields = fields_of(anchor.prefix);
    if (numbers_.try_emplace(writer_key(fields, places_, from_end_), hosts_.size()).second) {
      hosts_.push_back(host_among(fields, places_, from_end_));
    }
  }
  hosts_.resize(std::max<size_t>(1, hosts_.size()));
}

size_t LogWriters::of_anchor(std::string_view prefix) const {
  return count() == 1 ? 0 : numbers_.at(writer_key(fields_of(prefix), places_, from_end_));
}

std::optional<size_t> LogWriters::of_other_line(std::string_view line) const {
  if (count() == 1) {
    return 0;
  }
  const PrefixFields fields = fields_of(line);
  for (const size_t length : lengths_) {
    if (length > places_.back() && length <= fields.size()) {
      const auto found = numbers_.find(writer_key(std::span(fields).first(length), places_, from_end_));
      if (found != numbers_.end()) {
        return found->second;
      }
    }
  }
  return std::nullopt;
}

}  // namespace cnnbench::results
