#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// One line of a log of tf_cnn_benchmarks, in any version, or of cnnbench. Its views point into the log.
struct LogLine {
  enum class Kind : uint8_t {
    kNoise,
    kHeader,       // name, text
    kStep,         // numbers: step, images a second, loss, top-1 accuracy
    kTotal,        // numbers: images a second
    kSummary,      // name, text: one of the titled lines that cnnbench prints on standard error
    kAccuracy,     // numbers: top-1, top-5
    kTrainingEnd,  // of a run that also evaluates
    kServing,      // the process only serves others, and prints no speed
    kWarning,      // name: its code; text
    kGpu,          // text: its name
  };

  Kind kind = Kind::kNoise;
  std::string_view prefix;  // of a header, step or total: whatever stands before the program's own words
  std::string_view name;
  std::string_view text;
  std::array<double, 4> numbers = {kNoFigure, kNoFigure, kNoFigure, kNoFigure};
  bool quoted = false;  // it is a string within other text, such as JSON

  // Every run prints these lines on standard output, in the order of their position().
  bool is_anchor() const { return kind == Kind::kHeader || kind == Kind::kStep || kind == Kind::kTotal; }
  double position() const;
};

// Without colour codes, with ordinary blanks and tabs, and with \n as the only line end.
std::string plain_log_text(std::string_view text);

// Whether a header has lost the blanks that line up its values, as when it was pasted from a web page.
bool has_squeezed_header(std::string_view text);

// `whole` is false for the last line of a file that does not end with a line break.
LogLine read_log_line(std::string_view line, bool whole, bool squeezed);

// The moment that the start of a line names, or kNoFigure. One without a time zone is taken as UTC.
double unix_seconds_of_line(std::string_view line, const LogLine& read);

// A header, step or total line. See LogLine.
struct AnchorLine {
  std::string_view prefix;
  double position = 0;
};

// The words and numbers in `text`, up to a few dozen. A date or a time of day is one.
size_t count_prefix_fields(std::string_view text);

// Tells apart the processes that wrote one log, by whatever launchers and log collectors put before their
// lines. It knows no launcher. Each field of the prefix is tried on the log itself: sorting the lines by a
// rank or a host leaves every run whole, while sorting them by a time or a counter cuts runs into pieces.
class LogWriters {
 public:
  explicit LogWriters(std::span<const AnchorLine> anchors);

  size_t count() const { return hosts_.size(); }  // at least 1
  size_t of_anchor(std::string_view prefix) const;
  // For a line whose prefix has no known end. Empty if none of the writers wrote it.
  std::optional<size_t> of_other_line(std::string_view line) const;
  const std::string& host(size_t writer) const { return hosts_[writer]; }  // empty if the prefix names none
  size_t most_fields() const { return lengths_.empty() ? 0 : *lengths_.rbegin(); }

 private:
  std::vector<size_t> places_;  // of the fields that tell writers apart
  bool from_end_ = false;       // places count backwards, as they must after an age such as "1m 5s"
  std::set<size_t> lengths_;    // of the anchors' prefixes, in fields
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<std::string> hosts_;
};

}  // namespace cnnbench::results
