#include "results/stored/log_lines.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "results/stored/stored_result.h"

namespace cnnbench::results {
namespace {

using Kind = LogLine::Kind;

constexpr std::string_view kDigitCharacters = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

// In the order of the header. Two lines have no title, and go by the words after their number.
constexpr auto kHeaderTitles = std::to_array<std::string_view>(
    {"cnnbench", "TensorFlow", "Model", "Dataset", "Mode", "Batch size", "per device",
     "batches accumulated per step", "Num batches", "Devices", "Data format", "Precision", "Optimizer",
     "Variables", "AllReduce", "Sync", "Staged vars"});
constexpr auto kSummaryTitles = std::to_array<std::string_view>({"Engine", "Training"});

bool starts_with_digit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

// Reads the number that starts `text`, after any blanks, and takes it off.
double take_number(std::string_view& text) {
  text = trim(text);
  double value = kNoFigure;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), value).ptr - text.data());
  return value;
}

double number_after(std::string_view line, std::string_view mark) {
  const size_t at = line.find(mark);
  line.remove_prefix(at == kNowhere ? line.size() : at + mark.size());
  return take_number(line);
}

// Takes off the word that ends `text`, as far as it is made of `characters`.
std::string_view take_last_word(std::string_view& text, std::string_view characters) {
  text = trim(text);
  const std::string_view word = text.substr(text.find_last_not_of(characters) + 1);
  text.remove_suffix(word.size());
  return word;
}

// Whether `rest` starts within a string literal, as of JSON, CSV or Python.
bool is_in_quotes(std::string_view prefix, std::string_view rest) {
  bool open = false;
  for (size_t i = 0; i < prefix.size(); i += prefix[i] == '\\' ? 2 : 1) {
    open ^= prefix[i] == '"';
  }
  return (open && rest.find('"') != kNowhere) || (prefix.ends_with('\'') && rest.find('\'') != kNowhere) ||
         prefix.ends_with("\\t") || prefix.ends_with("\\n") || rest.find("\\n") != kNowhere;
}

bool read_total(std::string_view line, bool whole, LogLine& read) {
  constexpr std::string_view kMark = "total images/sec:";
  const size_t at = line.find(kMark);
  if (at == kNowhere) {
    return false;
  }
  // It has two decimals. Digits after them are another stream's, and fewer at the file's end were cut off.
  const std::string_view rest = trim(line.substr(at + kMark.size()));
  const size_t point = rest.find_first_not_of(kDigitCharacters);
  const bool has_point = point != kNowhere && rest[point] == '.';
  const bool has_comma = point != kNowhere && rest[point] == ',';
  std::string_view figure = has_point ? rest.substr(0, point + 3) : rest;
  if (starts_with_digit(rest) && !has_comma && (whole || (has_point && figure.size() == point + 3))) {
    const std::string_view prefix = line.substr(0, at);
    read = {.kind = Kind::kTotal, .prefix = prefix, .quoted = is_in_quotes(prefix, rest)};
    read.numbers[0] = take_number(figure);
  }
  return true;
}

bool read_step(std::string_view line, bool whole, LogLine& read) {
  constexpr std::string_view kMark = "images/sec:";
  const size_t at = line.find(kMark);
  if (at == kNowhere) {
    return false;
  }
  std::string_view prefix = line.substr(0, at);
  std::string_view step = take_last_word(prefix, kDigitCharacters);
  std::string_view rest = line.substr(at + kMark.size());
  const double speed = take_number(rest);
  if (speed >= 0 && (!step.empty() || prefix.ends_with("\\t")) && is_in_quotes(prefix, rest)) {
    read = {.kind = Kind::kStep, .quoted = true};
    return true;
  }
  if (const size_t jitter_end = rest.find(')'); jitter_end != kNowhere) {
    rest.remove_prefix(jitter_end + 1);
  }
  rest = trim(rest);
  const size_t length = rest.size();
  const double loss = take_number(rest);
  if (whole && !step.empty() && step.size() < 16 && rest.size() < length && speed >= 0) {
    read = {.kind = Kind::kStep,
            .prefix = prefix,
            .numbers = {take_number(step), speed, loss, take_number(rest)}};
  }
  return true;
}

// Other programs print such titles too: lscpu a "Model" that is a number, Keras one in quotes.
bool suits_title(std::string_view title, std::string_view value, bool padded) {
  const bool one_word = value.find_first_of(" \t") == kNowhere;
  if (value.empty() || value.front() == '"') {
    return false;
  }
  if (title == "Model") {
    return padded || (one_word && value.find_first_not_of(kDigitCharacters) != kNowhere);
  }
  if (title == "cnnbench" || title == "TensorFlow") {
    return one_word && starts_with_digit(value);
  }
  if (title == "Batch size" || title == "Num batches" || title == "Training") {
    return starts_with_digit(value);
  }
  return title != "Devices" || value.front() == '[';
}

// Values start in column 13, which tells our titles from the same words elsewhere.
bool read_titled(std::string_view line, std::string_view title, bool squeezed, LogLine& read) {
  size_t at = line.find(title);
  while (at != kNowhere && !line.substr(at + title.size()).starts_with(':')) {
    at = line.find(title, at + 1);
  }
  if (at == kNowhere) {
    return false;
  }
  const std::string_view prefix = line.substr(0, at);
  const std::string_view rest = line.substr(at + title.size() + 1);
  const bool padded = rest.find_first_not_of(' ') + title.size() == 12;
  const bool starts_word = at == 0 || std::isalnum(static_cast<unsigned char>(prefix.back())) == 0;
  if (!(padded || trim(prefix).empty() || (squeezed && starts_word)) ||
      !suits_title(title, trim(rest), padded)) {
    return false;
  }
  // The list of devices has quotes of its own, and is the one line for which CSV needs them.
  read = {.prefix = prefix,
          .name = title,
          .text = trim(rest),
          .quoted = title != "Devices" && is_in_quotes(prefix, rest)};
  return true;
}

bool read_header(std::string_view line, bool squeezed, LogLine& read) {
  for (const std::string_view ending : {"per device", "batches accumulated per step"}) {
    if (std::string_view prefix = trim(line); prefix.ends_with(ending)) {
      prefix.remove_suffix(ending.size());
      const std::string_view number = take_last_word(prefix, "0123456789.");
      read = {.kind = starts_with_digit(number) ? Kind::kHeader : Kind::kNoise,
              .prefix = prefix,
              .name = ending,
              .text = number};
      return true;
    }
  }
  if (line.find(':') == kNowhere) {
    return false;
  }
  const auto is_title = [&](std::string_view title) { return read_titled(line, title, squeezed, read); };
  read.kind = std::ranges::any_of(kHeaderTitles, is_title)    ? Kind::kHeader
              : std::ranges::any_of(kSummaryTitles, is_title) ? Kind::kSummary
                                                              : Kind::kNoise;
  return read.kind != Kind::kNoise;
}

struct Phrase {
  std::string_view words;
  Kind kind;
  std::string_view name;
};

constexpr Phrase kPhrases[] = {
    {"Accuracy @ 1 =", Kind::kAccuracy, ""},
    {"Precision @ 1 =", Kind::kAccuracy, ""},
    {"Done with training", Kind::kTrainingEnd, ""},
    {"Stopping, as ", Kind::kTrainingEnd, ""},
    {"Running parameter server ", Kind::kServing, ""},
    {"Starting worker ", Kind::kServing, ""},
    {"interrupted the run after", Kind::kWarning, "interrupted"},
    {"the fixed step of ", Kind::kWarning, "checksum_changed"},
    {"the loss is not finite", Kind::kWarning, "non_finite_loss"},
    {"the logits are not finite", Kind::kWarning, "non_finite_logits"},
    {"every class has the same logit", Kind::kWarning, "constant_logits"},
    {"every image has the same logits", Kind::kWarning, "constant_logits"},
    {"the run was disturbed, ", Kind::kWarning, "disturbed"},
};

// TensorFlow's own words as it opens a GPU: "name: Tesla V100, pci bus id: ...".
std::string_view gpu_named_in(std::string_view line) {
  const size_t end = line.find(", pci bus id");
  const size_t start = end == kNowhere ? kNowhere : line.rfind("name: ", end);
  return start == kNowhere ? "" : line.substr(start + 6, end - start - 6);
}

// How far ahead of UTC the first time in `text` says it is, as in 17:04:05.1+01:00 or 17:04:05 -0800.
double zone_seconds_in(std::string_view text) {
  size_t colon = text.find(':');
  while (colon != kNowhere &&
         !(colon + 3 < text.size() && text[colon + 3] == ':' && starts_with_digit(text.substr(colon + 1)))) {
    colon = text.find(':', colon + 1);
  }
  const size_t end = colon == kNowhere ? kNowhere : text.find_first_not_of("0123456789:.,", colon);
  std::string zone(end == kNowhere ? "" : trim(text.substr(end)).substr(0, 6));
  std::erase(zone, ':');
  if (zone.size() < 5 || (zone[0] != '+' && zone[0] != '-') ||
      zone.find_first_not_of(kDigitCharacters, 1) < 5) {
    return 0;
  }
  return (zone[0] == '-' ? -60.0 : 60.0) * (60 * std::stoi(zone.substr(1, 2)) + std::stoi(zone.substr(3, 2)));
}

}  // namespace

double LogLine::position() const {
  if (kind == Kind::kHeader) {
    return static_cast<double>(std::ranges::find(kHeaderTitles, name) - kHeaderTitles.end());
  }
  return kind == Kind::kStep ? numbers[0] : std::numeric_limits<double>::infinity();
}

std::string plain_log_text(std::string_view text) {
  // A web page has no-break spaces, and rsyslog writes a tab as #011.
  constexpr std::pair<std::string_view, char> kSpellings[] = {
      {"\r\n", '\n'}, {"\r", '\n'}, {"\xC2\xA0", ' '}, {"#011", '\t'}};
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    const char c = text.front();
    size_t length = 1;
    if (c != '\x1b' && c != '\r' && c != '\xC2' && c != '#') {
      plain += c;
    } else if (text.starts_with("\x1b[")) {
      length = std::min(text.find_first_not_of("0123456789;?", 2), text.size() - 1) + 1;
    } else {
      const auto* spelling =
          std::ranges::find_if(kSpellings, [&](const auto& one) { return text.starts_with(one.first); });
      plain += spelling == std::end(kSpellings) ? c : spelling->second;
      length = spelling == std::end(kSpellings) ? 1 : spelling->first.size();
    }
    text.remove_prefix(length);
  }
  return plain;
}

bool has_squeezed_header(std::string_view text) {
  constexpr std::string_view kTitle = "Batch size:";
  for (size_t at = text.find(kTitle); at != kNowhere; at = text.find(kTitle, at + 1)) {
    std::string_view rest = text.substr(at + kTitle.size(), 32);
    if (rest.find_first_not_of(' ') != 2 && take_number(rest) > 0 && trim(rest).starts_with("global")) {
      return true;
    }
  }
  return false;
}

LogLine read_log_line(std::string_view line, bool whole, bool squeezed) {
  constexpr size_t kLongestMessage = 1000;
  LogLine read;
  if (read_total(line, whole, read) || read_step(line, whole, read) || read_header(line, squeezed, read)) {
    return read;
  }
  for (const Phrase& phrase : kPhrases) {
    const size_t at = line.find(phrase.words);
    if (at != kNowhere &&
        (phrase.kind != Kind::kServing || starts_with_digit(line.substr(at + phrase.words.size())))) {
      return {.kind = phrase.kind,
              .name = phrase.name,
              .text = line.substr(at, kLongestMessage),
              .numbers = {number_after(line, "@ 1 ="), number_after(line, "@ 5 =")}};
    }
  }
  if (const std::string_view gpu = gpu_named_in(line); !gpu.empty()) {
    return {.kind = Kind::kGpu, .text = gpu.substr(0, kLongestMessage)};
  }
  return read;
}

double unix_seconds_of_line(std::string_view line, const LogLine& read) {
  // TensorFlow starts its own lines with the time, which a launcher's prefix may precede. A date without a
  // time of day, or further on, may be anything's.
  const std::string_view start = read.is_anchor() ? read.prefix : line.substr(0, 64);
  if (const double time = unix_seconds_in(start); std::fmod(time, 86400) > 0) {
    return time - zone_seconds_in(start);
  }
  // Seconds since 1970, or their thousandths, millionths or billionths, from 2017 on.
  for (size_t at = read.prefix.find_first_of(kDigitCharacters); at != kNowhere;) {
    const size_t end = read.prefix.find_first_not_of(kDigitCharacters, at);
    const std::string_view digits = read.prefix.substr(at, end - at);
    std::string_view seconds = digits.substr(0, 10);
    if (digits.size() >= 10 && digits.size() % 3 == 1 && seconds >= "1483228800" && seconds < "2") {
      return take_number(seconds);
    }
    at = read.prefix.find_first_of(kDigitCharacters, end);
  }
  return kNoFigure;
}

}  // namespace cnnbench::results
