#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "results/stored/stored_result.h"

namespace cnnbench {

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
  bool is_landmark() const { return kind == Kind::kHeader || kind == Kind::kStep || kind == Kind::kTotal; }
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

}  // namespace cnnbench
