#pragma once

#include <cstdio>
#include <string>

#include "base/clock.h"

namespace cnnbench::inline base {

// On a terminal, one line that is redrawn in place and erased at the end. Anywhere else, a plain line every
// `log_interval` seconds, so that logs stay short. One thread at a time may use it.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label, std::FILE* stream = stderr, double log_interval = 10);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // The share of the work that is done, from 0 to 1.
  void show(double share);
  // Makes way for a line of other text. The next showing brings it back.
  void hide() const;

 private:
  std::string label_;
  std::FILE* stream_;
  bool on_terminal_;
  double interval_;  // seconds between showings
  Stopwatch clock_;
  double shown_at_ = 0;
};

}  // namespace cnnbench::inline base
