#include "run/controller.h"

#include <new>
#include <string>
#include <utility>

#include "base/files.h"
#include "cluster/collectives.h"
#include "run/interruption.h"
#include "run/record_files.h"

namespace cnnbench::run {

using RelayMessage = std::pair<RelayKind, std::string>;

LogRelay::LogRelay(const JobConfig& config, const Job& job, const report::Console& own_console)
    : own_console_(own_console),
      to_controller_(config.has_controller && job.is_chief() ? job.everyone() : nullptr) {
  if (!config.has_one_log || (job.is_chief() && !config.has_controller)) {
    return;
  }
  const auto write_output = [](void* relay, const char* bytes, size_t count) {
    static_cast<LogRelay*>(relay)->pass_on(RelayKind::kOutputLines, {bytes, count});
    return static_cast<ssize_t>(count);
  };
  const auto write_errors = [](void* relay, const char* bytes, size_t count) {
    std::fwrite(bytes, 1, count, stderr);
    static_cast<LogRelay*>(relay)->pass_on(RelayKind::kErrorLines, {bytes, count});
    return static_cast<ssize_t>(count);
  };
  output_.reset(fopencookie(this, "w", {.write = write_output}));
  errors_.reset(fopencookie(this, "w", {.write = write_errors}));
  if (!output_ || !errors_) {
    throw std::bad_alloc();
  }
  relayed_.emplace(output_.get(), errors_.get());
}

void LogRelay::send(RelayKind kind, std::string_view text) {
  if (to_controller_ != nullptr) {
    const std::scoped_lock lock(mutex_);
    cluster::send_value(*to_controller_, to_controller_->size() - 1, RelayMessage(kind, text));
  }
}

void LogRelay::pass_on(RelayKind kind, std::string_view text) {
  try {
    send(kind, text);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Nothing may be thrown through the C library. The next step meets the same failure.
  }
}

bool LogRelay::controller_wants_stop() {
  send(RelayKind::kStopQuestion, "");
  return to_controller_ != nullptr &&
         cluster::receive_value<bool>(*to_controller_, to_controller_->size() - 1);
}

void LogRelay::end(std::string_view result_json, bool succeeded) {
  constexpr size_t kPieceBytes = 1 << 20;
  for (size_t start = 0; start < result_json.size(); start += kPieceBytes) {
    send(RelayKind::kResultText, result_json.substr(start, kPieceBytes));
  }
  send(succeeded ? RelayKind::kRunSucceeded : RelayKind::kRunFailed, "");
}

bool run_controller(const Job& job, const std::filesystem::path& result_file,
                    const report::Console& console) {
  if (!result_file.empty()) {
    require_writable(result_file);
  }
  std::string output;
  std::string errors;
  std::string result;
  const auto whole_lines = [](std::string& pending, std::string_view more) -> std::optional<std::string> {
    pending += more;
    if (!pending.ends_with('\n')) {
      return std::nullopt;
    }
    pending.pop_back();
    return std::exchange(pending, {});
  };
  for (;;) {
    const auto [kind, text] = cluster::receive_value<RelayMessage>(*job.everyone(), Job::kChief);
    if (kind == RelayKind::kOutputLines || kind == RelayKind::kErrorLines) {
      if (const std::optional<std::string> lines =
              whole_lines(kind == RelayKind::kOutputLines ? output : errors, text)) {
        kind == RelayKind::kOutputLines ? console.print(*lines) : console.remark(*lines);
      }
    } else if (kind == RelayKind::kStopQuestion) {
      cluster::send_value(*job.everyone(), Job::kChief, Interruption::requested());
    } else if (kind == RelayKind::kResultText) {
      result += text;
    } else {
      if (!result_file.empty() && !result.empty()) {
        write_result_file(result_file, result, console);
      }
      return kind == RelayKind::kRunSucceeded;
    }
  }
}

}  // namespace cnnbench::run
