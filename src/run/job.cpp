#include "run/job.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/format.h"
#include "base/signals.h"
#include "base/text.h"
#include "cluster/collectives.h"
#include "training/updates/team.h"

namespace cnnbench {
namespace {

constexpr char kFieldSeparator = '\0';  // which no argument can hold

std::unique_ptr<Transport> join_job(const JobConfig& config, const JoinOptions& options) {
  if (config.worker_hosts.empty()) {
    return join_launched_ranks(options);
  }
  const std::vector<Member> members = config.members();
  const int64_t rank = config.role == Role::kWorker   ? config.task
                       : config.role == Role::kServer ? config.workers + config.task
                                                      : std::ssize(members) - 1;
  return join_hosts(members, static_cast<int>(rank), options);
}

std::vector<int> ranks_from(int64_t first, int64_t count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), static_cast<int>(first));
  return ranks;
}

// The first way in which a member's terms differ from the chief's, as a sentence. Members are by rank.
std::optional<std::string> find_disagreement(const std::vector<Terms>& terms,
                                             const std::vector<std::string>& names) {
  const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
  for (size_t rank = 1; rank < terms.size(); ++rank) {
    std::vector<std::string> differences;
    for (const auto& [name, value] : terms[rank]) {
      const auto chiefs = terms.front().find(name);
      if (const std::string wanted = chiefs == terms.front().end() ? "" : chiefs->second; wanted != value) {
        differences.push_back(formatted("{} is {} and not {}", name, shown(value), shown(wanted)));
      }
    }
    if (!differences.empty()) {
      return formatted("{} differs from {}: {}. Start both with the same flags.", names[rank], names.front(),
                       join(differences, "; "));
    }
  }
  return std::nullopt;
}

}  // namespace

Job::Job(const JobConfig& config, const Console& console) : config_(config) {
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
    workers_ = make_subgroup(*everyone_, ranks_from(0, config.workers));
  }
  meet();
}

void Job::meet() {
  std::vector<std::string> own = {host_.description(), config_.can_save ? "saves" : ""};
  for (const auto& [name, value] : config_.terms) {
    own.insert(own.end(), {name, value});
  }
  std::vector<Terms> terms;
  std::vector<std::string> names;
  for (const std::string& text : all_gather(*everyone_, join(own, {&kFieldSeparator, 1}))) {
    const int rank = static_cast<int>(names.size());
    names.push_back(everyone_->name(rank));
    terms.emplace_back();
    const std::vector<std::string> fields = split(text, kFieldSeparator);
    for (size_t field = 2; field + 1 < fields.size(); field += 2) {
      terms.back()[fields[field]] = fields[field + 1];
    }
    if (rank >= config_.workers || fields.size() < 2) {
      continue;
    }
    if (rank != everyone_->rank()) {
      host_.add_worker(fields[0], rank < everyone_->rank());
    }
    if (!fields[1].empty() && (rank == kChief || !savers_.empty())) {
      savers_.push_back(rank);
    }
  }
  if (const std::optional<std::string> disagreement = find_disagreement(terms, names)) {
    close();  // so that each reports this, and not the loss of the first to leave
    throw RunError(*disagreement);
  }
}

std::string Job::own_name() const { return everyone_ ? everyone_->name(everyone_->rank()) : ""; }

Transport* Job::workers() const {
  if (config_.workers == 1) {
    return nullptr;
  }
  return workers_ ? workers_.get() : everyone_.get();
}

ServerGroup Job::servers() const {
  return {.transport = everyone_.get(),
          .ranks = ranks_from(config_.workers, std::ssize(config_.server_hosts)),
          .savers = savers_};
}

bool Job::any(bool mine) const {
  check();  // a lone worker may have no other call in which to hear of a failure
  return workers() == nullptr ? mine : any_member(*workers(), mine);
}

std::vector<std::string> Job::gather(std::string_view text) const {
  return workers() == nullptr ? std::vector{std::string(text)} : all_gather(*workers(), text);
}

void Job::copy_from_chief(std::span<std::byte> bytes) const {
  if (workers() != nullptr) {
    broadcast(*workers(), bytes);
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
  return everyone_ && first_survivor(savers_, everyone_->survivors()) == everyone_->rank();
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

}  // namespace cnnbench
