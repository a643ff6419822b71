#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/transport.h"
#include "run/job_config.h"
#include "run/watchdog.h"
#include "training/updates/updater.h"

namespace cnnbench {

// This process's link to the others of its run. It also serves a process that is alone.
class Job {
 public:
  static constexpr int kChief = 0;  // its rank

  // Returns once all processes have turned up. Throws a RunError if their terms differ.
  Job(const JobConfig& config, const Console& console);

  bool is_chief() const { return config_.is_chief(); }
  std::string own_name() const;  // empty when alone

  // Null when alone. Its ranks are the workers, then the servers, then the controller.
  Transport* everyone() const { return everyone_.get(); }
  Transport* workers() const;  // null without other workers
  ServerGroup servers() const;

  // This process and the workers beside it on its machine.
  int workers_on_host() const { return workers_on_host_; }
  // Those of them that may use just the same CPUs as this one, and its place among them.
  int cpu_sharers() const { return cpu_sharers_; }
  int place_among_sharers() const { return place_among_sharers_; }

  // Every worker calls these, in the same order.
  bool any(bool mine) const;
  std::vector<std::string> gather(std::string_view text) const;  // by worker
  template <typename Plain>
  Plain from_chief(Plain value) const {
    copy_from_chief(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  void copy_from_chief(std::span<std::byte> bytes) const;

  void fail(const std::string& reason) const;
  void close();  // returns when every process has come to its end, and leaves this one alone

 private:
  void meet();

  const JobConfig& config_;
  std::optional<Watchdog> watchdog_;
  std::unique_ptr<Transport> everyone_;
  std::unique_ptr<Transport> workers_;  // if they are not everyone
  int workers_on_host_ = 1;
  int cpu_sharers_ = 1;
  int place_among_sharers_ = 0;
};

}  // namespace cnnbench
