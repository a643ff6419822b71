#include "run/job.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <thread>
#include <tuple>

#include "base/clock.h"
#include "base/error.h"
#include "base/module.h"
#include "base/signals.h"
#include "base/text.h"
#include "cluster/collectives.h"
#include "report/console.h"
#include "run/interruption.h"

namespace cnnbench::run {
namespace {

// What each process tells all others at the start.
struct Introduction {
  HostShare::Description host;
  bool can_save = false;
  Terms terms;

  static auto fields(auto& self) { return std::tie(self.host, self.can_save, self.terms); }
};

std::unique_ptr<cluster::Transport> join_job(const JobConfig& config, const cluster::JoinOptions& options) {
  if (config.worker_hosts.empty()) {
    return cluster::join_launched_ranks(options);
  }
  const std::vector<cluster::Member> members = config.members();
  const int64_t rank = config.role == Role::kWorker   ? config.task
                       : config.role == Role::kServer ? config.workers + config.task
                                                      : std::ssize(members) - 1;
  return cluster::join_hosts(members, static_cast<int>(rank), options);
}

std::vector<int> ranks_from(int64_t first, int64_t count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), static_cast<int>(first));
  return ranks;
}

// Each of these two returns a sentence on the first member that differs from the chief, if one does.

// Messages are C++ values, whose layout and meaning any change of the sources may alter. The rest of the
// build ID may differ, so that one job can span kinds of CPU. This first message must stay a plain text.
std::optional<std::string> find_other_sources(cluster::Transport& everyone) {
  const std::string_view id = build_id();
  const std::vector<std::string> sources = cluster::all_gather(everyone, id.substr(0, id.find('-')));
  const auto other =
      std::ranges::find_if(sources, [&](const std::string& one) { return one != sources.front(); });
  if (other == sources.end()) {
    return std::nullopt;
  }
  return formatted(
      "{} and {} were built from different sources of cnnbench. Install the same build on every host.",
      everyone.name(static_cast<int>(other - sources.begin())), everyone.name(Job::kChief));
}

std::optional<std::string> find_other_terms(const std::vector<Introduction>& members,
                                            const cluster::Transport& everyone) {
  const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
  const Terms& chiefs = members.front().terms;
  for (int rank = 1; rank < everyone.size(); ++rank) {
    std::vector<std::string> differences;
    for (const auto& [name, value] : members[rank].terms) {
      if (const std::string wanted = chiefs.contains(name) ? chiefs.at(name) : ""; wanted != value) {
        differences.push_back(formatted("{} is {} and not {}", name, shown(value), shown(wanted)));
      }
    }
    if (!differences.empty()) {
      return formatted("{} differs from {}: {}. Start both with the same flags.", everyone.name(rank),
                       everyone.name(Job::kChief), join(differences, "; "));
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<cluster::Member> JobConfig::members() const {
  std::vector<cluster::Member> members;
  const auto add = [&](const char* job, const std::vector<std::string>& hosts) {
    for (size_t index = 0; index < hosts.size(); ++index) {
      members.push_back({.name = formatted("{} {}", job, index), .address = hosts[index]});
    }
  };
  add("worker", worker_hosts);
  add("ps", server_hosts);
  if (has_controller) {
    members.push_back({.name = "the controller", .address = controller_host});
  }
  return members;
}

// Ends the process when its job has failed but it does not notice, being deep in a step or in a library.
class Watchdog {
 public:
  // What a process has to notice the failure and to leave in good order.
  static constexpr double kGraceSeconds = 10;

  explicit Watchdog(const report::Console& console);

  void report_failure(const std::string& reason);
  // For a process with a step to finish or a checkpoint to write. Each call replaces the last.
  void extend_grace(double seconds) { extension_seconds_ = seconds; }
  // Until then, an interruption ends the process at once: it has nothing to save, and nobody to tell.
  void report_joined() { joined_ = true; }

 private:
  void watch(const std::stop_token& stop);

  const report::Console& console_;
  std::atomic<bool> joined_ = false;
  std::atomic<double> extension_seconds_ = 0;
  std::mutex mutex_;
  std::condition_variable_any sleep_;
  std::optional<std::string> failure_;
  std::jthread thread_;
};

Watchdog::Watchdog(const report::Console& console)
    : console_(console), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::report_failure(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  failure_ = failure_.value_or(reason);
}

void Watchdog::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Stopwatch since_all_was_well;
  while (
      !sleep_.wait_for(lock, stop, std::chrono::milliseconds(200), [&] { return stop.stop_requested(); })) {
    if (!joined_ && Interruption::requested()) {
      console_.error(
          formatted("{} ended the wait for the job's other processes.", Interruption::signal_name()));
      _exit(1);
    }
    if (!failure_) {
      since_all_was_well = {};
    } else if (since_all_was_well.seconds() > kGraceSeconds + extension_seconds_) {
      console_.error(*failure_);
      _exit(1);
    }
  }
}

Job::Job(const JobConfig& config, const report::Console& console) : config_(config) {
  if (config.is_alone()) {
    return;
  }
  watchdog_ = std::make_unique<Watchdog>(console);
  everyone_ = join_job(
      config, {.deadlines = config.deadlines,
               .token = config.token,
               .on_failure = [this](const std::string& reason) { watchdog_->report_failure(reason); },
               .on_wait = [&console](const std::string& text) { console.note(text); }});
  watchdog_->report_joined();
  handle_stop_signals(request_stop);  // again, because UCX takes SIGHUP for itself, and MPICH SIGUSR1
  orphan_handler_.emplace([this] {
    const std::string reason = "it was killed, as by a launcher that has lost a rank or got a signal.";
    fail(reason);
    watchdog_->report_failure(formatted("{} failed: {}", own_name(), reason));
  });
  if (config.role == Role::kWorker && config.workers < everyone_->size()) {
    workers_ = cluster::make_subgroup(*everyone_, ranks_from(0, config.workers));
  }
  handshake();
}

Job::~Job() = default;

void Job::handshake() {
  const auto refuse = [&](const std::optional<std::string>& difference) {
    if (difference) {
      try {
        close();  // so that each process reports this, and not the loss of the first to leave
      } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): an older build goes on, and then fails
      }
      throw RunError(*difference);
    }
  };
  refuse(find_other_sources(*everyone_));
  const std::vector<Introduction> members =
      cluster::all_gather(*everyone_, Introduction{host_.description(), config_.can_save, config_.terms});
  refuse(find_other_terms(members, *everyone_));
  for (int rank = 0; rank < std::min(config_.workers, std::ssize(members)); ++rank) {
    if (rank != everyone_->rank()) {
      host_.add_worker(members[rank].host, rank < everyone_->rank());
    }
    if (members[rank].can_save && (rank == kChief || !savers_.empty())) {
      savers_.push_back(rank);
    }
  }
}

std::string Job::own_name() const { return everyone_ ? everyone_->name(everyone_->rank()) : ""; }

cluster::Transport* Job::workers() const {
  if (config_.workers == 1) {
    return nullptr;
  }
  return workers_ ? workers_.get() : everyone_.get();
}

training::ServerGroup Job::servers() const {
  return {.transport = everyone_.get(),
          .ranks = ranks_from(config_.workers, std::ssize(config_.server_hosts)),
          .savers = savers_};
}

bool Job::any(bool mine) const {
  check();  // a lone worker may have no other call in which to hear of a failure
  return std::ranges::count(gather(static_cast<char>(mine)), 1) > 0;
}

void Job::copy_from_chief(std::span<std::byte> bytes) const {
  if (workers() != nullptr) {
    cluster::broadcast(*workers(), bytes);
  }
}

void Job::check() const {
  if (everyone_) {
    everyone_->check();
  }
}

void Job::fail(const std::string& reason) const {
  if (everyone_) {
    everyone_->fail(reason);
  }
}

bool Job::must_rescue() const {
  return everyone_ && training::first_survivor(savers_, everyone_->survivors()) == everyone_->rank();
}

void Job::allow_for_saving(double seconds) const {
  if (everyone_ && std::ranges::binary_search(savers_, everyone_->rank())) {
    watchdog_->extend_grace(seconds);
  }
}

void Job::close() {
  if (everyone_) {
    everyone_->close();
  }
  orphan_handler_.reset();
  workers_.reset();
  everyone_.reset();
}

}  // namespace cnnbench::run
