#include "cli/doctor/probe_runner.h"

#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <tuple>

#include "base/child_process.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/memory_file.h"
#include "base/text.h"

namespace cnnbench {
namespace {

class RunningProbe {
 public:
  explicit RunningProbe(const ProbeCall& call)
      : call_(call),
        child_(std::make_unique<ChildProcess>(
            with_reply(call.command),
            ChildOptions{
                .output = log_.descriptor(), .errors = log_.descriptor(), .orphan_signal = SIGKILL})) {}

  // A process that is stuck inside a driver outlives SIGKILL, and ~ChildProcess() would wait for it for ever.
  ~RunningProbe() {
    constexpr double kSecondsToDie = 5;
    child_->send_signal(SIGKILL);
    if (!child_->wait_for(kSecondsToDie)) {
      std::ignore = child_.release();
    }
  }
  RunningProbe(const RunningProbe&) = delete;
  RunningProbe& operator=(const RunningProbe&) = delete;

  Checks finish(double seconds_left, double seconds) {
    const std::optional<ChildEnd> end = child_->wait_for(seconds_left);
    const std::vector<std::string> texts = reply_.texts();
    Checks checks;
    for (size_t at = 0; at + 3 < texts.size(); at += 4) {
      checks.push_back(
          {texts[at], static_cast<Check::Status>(std::stoi(texts[at + 1])), texts[at + 2], texts[at + 3]});
    }
    if (checks.empty()) {
      checks.push_back({call_.name, Check::Status::kBroken, describe_death(end, seconds), call_.remedy});
    }
    return checks;
  }

 private:
  std::vector<std::string> with_reply(std::vector<std::string> command) const {
    command.push_back(reply_.path().string());
    return command;
  }

  std::string describe_death(const std::optional<ChildEnd>& end, double seconds) const {
    const std::string last_line = split(trim(log_.contents()), '\n').back();
    const std::string fate = !end               ? formatted("gave no answer in {} s", seconds)
                             : end->signal != 0 ? formatted("crashed ({})", strsignal(end->signal))
                                                : formatted("ended with status {}", end->exit_status);
    return formatted("the process that tried it {}{}", fate,
                     last_line.empty() ? "" : ", after: " + last_line);
  }

  const ProbeCall& call_;
  MemoryFile reply_;
  MemoryFile log_;
  std::unique_ptr<ChildProcess> child_;
};

}  // namespace

Checks run_probes(std::span<const ProbeCall> calls, double seconds) {
  const Stopwatch waited;
  std::deque<RunningProbe> probes;
  for (const ProbeCall& call : calls) {
    probes.emplace_back(call);
  }
  Checks all;
  for (RunningProbe& probe : probes) {
    const Checks checks = probe.finish(seconds - waited.seconds(), seconds);
    all.insert(all.end(), checks.begin(), checks.end());
  }
  return all;
}

void write_probe_reply(const std::filesystem::path& file, const Checks& checks) {
  std::vector<std::string> texts;
  for (const Check& check : checks) {
    texts.insert(texts.end(),
                 {check.name, std::to_string(static_cast<int>(check.status)), check.detail, check.remedy});
  }
  write_texts(file, texts);
}

}  // namespace cnnbench
