#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "report/console.h"
#include "run/job.h"

namespace cnnbench::run {

// Of a message from the chief to the controller.
enum class RelayKind : uint8_t {
  kOutputLines,
  kErrorLines,
  kStopQuestion,
  kResultText,
  kRunSucceeded,
  kRunFailed
};

// The workers of a job with one log print no steps or totals themselves. If it has a controller, the chief
// passes its own on, and the controller prints them.
class LogRelay {
 public:
  LogRelay(const JobConfig& config, const Job& job, const report::Console& own_console);
  LogRelay(const LogRelay&) = delete;
  LogRelay& operator=(const LogRelay&) = delete;

  const report::Console& console() const { return relayed_ ? *relayed_ : own_console_; }

  // Asking also tells the controller that the run is making progress.
  bool controller_wants_stop();
  void end(std::string_view result_json, bool succeeded);

 private:
  using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  void send(RelayKind kind, std::string_view text);
  void pass_on(RelayKind kind, std::string_view text);

  const report::Console& own_console_;
  cluster::Transport* to_controller_;  // null unless this is the chief of a job that has one
  std::mutex mutex_;
  Stream output_{nullptr, std::fclose};
  Stream errors_{nullptr, std::fclose};
  std::optional<report::Console> relayed_;
};

// Returns whether the chief's run succeeded. An empty path is not written.
bool run_controller(const Job& job, const std::filesystem::path& result_file, const report::Console& console);

}  // namespace cnnbench::run
