#include "base/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace cnnbench::inline base {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr int kBarColumns = 30;
constexpr const char* kEraseLine = "\r\033[K";

bool is_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

ProgressBar::ProgressBar(std::string label, std::FILE* stream, double log_interval)
    : label_(std::move(label)),
      stream_(stream),
      on_terminal_(is_terminal(stream)),
      interval_(on_terminal_ ? kRedrawSeconds : log_interval) {}

ProgressBar::~ProgressBar() { hide(); }

void ProgressBar::hide() const {
  if (on_terminal_ && shown_at_ > 0) {
    std::fputs(kEraseLine, stream_);
    std::fflush(stream_);
  }
}

void ProgressBar::show(double share) {
  const double now = clock_.seconds();
  if (now - shown_at_ < interval_ || !(share > 0)) {
    return;
  }
  shown_at_ = now;
  share = std::min(share, 1.0);
  const int64_t left = std::llround(now / share - now);
  const std::string figures =
      formatted("{}%, {}:{:02} left", static_cast<int>(100 * share), left / 60, left % 60);
  const std::string bar(static_cast<size_t>(share * kBarColumns), '#');
  const std::string line = on_terminal_
                               ? formatted("{}{} [{:<{}}] {}", kEraseLine, label_, bar, kBarColumns, figures)
                               : formatted("{}: {}\n", label_, figures);
  std::fputs(line.c_str(), stream_);
  std::fflush(stream_);
}

}  // namespace cnnbench::inline base
