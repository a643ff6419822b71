#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/collectives.h"
#include "report/console.h"
#include "run/host_share.h"
#include "run/interruption.h"
#include "run/job_config.h"
#include "training/exchange/exchange.h"

namespace cnnbench::run {

class Watchdog;

// This process's link to the others of its run. It also serves a process that is alone.
class Job {
 public:
  static constexpr int kChief = 0;  // its rank

  // Returns once all processes have turned up. Throws a RunError if their sources or terms differ.
  Job(const JobConfig& config, const report::Console& console);
  ~Job();

  bool is_chief() const { return config_.is_chief(); }
  std::string own_name() const;  // empty when alone

  // Null when alone. Its ranks are the workers, then the servers, then the controller.
  cluster::Transport* everyone() const { return everyone_.get(); }
  cluster::Transport* workers() const;  // null without other workers
  training::ServerGroup servers() const;

  const HostShare& host() const { return host_; }

  // Every worker calls these, in the same order.
  bool any(bool mine) const;
  // By worker. cluster/collectives.h says which types can travel.
  template <typename T = std::string>
  std::vector<T> gather(const T& value) const {
    return workers() == nullptr ? std::vector<T>{value} : cluster::all_gather(*workers(), value);
  }
  template <typename Plain>
  Plain from_chief(Plain value) const {
    copy_from_chief(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  void copy_from_chief(std::span<std::byte> bytes) const;

  void check() const;  // throws if the job has failed
  void fail(const std::string& reason) const;
  // Whether the job has failed, and this is the first of the surviving workers that can save.
  bool must_rescue() const;
  // Lengthens the time for which this process may go on after the job has failed, if it can save.
  void allow_for_saving(double seconds) const;
  void close();  // returns when every process has come to its end, and leaves this one alone

 private:
  void handshake();

  const JobConfig& config_;
  std::unique_ptr<Watchdog> watchdog_;
  std::unique_ptr<cluster::Transport> everyone_;
  std::unique_ptr<cluster::Transport> workers_;  // if they are not everyone
  std::optional<OrphanHandler> orphan_handler_;
  HostShare host_;
  std::vector<int> savers_;  // see ServerGroup
};

}  // namespace cnnbench::run
