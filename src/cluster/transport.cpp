#include "cluster/transport.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::cluster {
namespace {

// A sender's bytes, which the receiver copies from where they are.
struct Offer {
  enum class State : uint8_t { kOpen, kBeingCopied, kTaken };

  std::span<const std::byte> bytes;
  State state = State::kOpen;
};

struct Mailbox {
  std::string name;
  std::map<std::pair<int, Channel>, Offer*> offers;  // to this member, by sender
  std::condition_variable changed;
  bool closed = false;
};

struct LocalGroup {
  explicit LocalGroup(size_t size) : mailboxes(size) {}

  std::mutex mutex;
  std::vector<Mailbox> mailboxes;
  std::string failure;
};

class LocalTransport final : public Transport {
 public:
  LocalTransport(std::shared_ptr<LocalGroup> group, int rank) : group_(std::move(group)), rank_(rank) {}
  ~LocalTransport() override {
    if (!mailbox(rank_).closed) {
      fail("it stopped before the end");
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(group_->mailboxes.size()); }
  std::string name(int rank) const override { return mailbox(rank).name; }
  std::string description() const override { return "this process's memory"; }

  void send(int to, Channel channel, std::span<const std::byte> bytes) override {
    exchange(to, bytes, kNobody, {}, channel);
  }
  void receive(int from, Channel channel, std::span<std::byte> bytes) override {
    exchange(kNobody, {}, from, bytes, channel);
  }

  void exchange(int to, std::span<const std::byte> sent, int from, std::span<std::byte> received,
                Channel channel) override {
    Lock lock(group_->mutex);
    Offer offer{.bytes = sent};
    if (to != kNobody) {
      mailbox(to).offers[{rank_, channel}] = &offer;
      mailbox(to).changed.notify_all();
    }
    if (from != kNobody) {
      take(lock, from, channel, received);
    }
    if (to != kNobody) {
      wait(lock, to, [&] { return offer.state == Offer::State::kTaken; });
      // Even after a failure, the bytes must outlive the copy.
      mailbox(rank_).changed.wait(lock, [&] { return offer.state != Offer::State::kBeingCopied; });
      mailbox(to).offers[{rank_, channel}] = nullptr;
    }
    if (!group_->failure.empty()) {
      throw RunError(group_->failure);
    }
  }

  void check() const override {
    const Lock lock(group_->mutex);
    if (!group_->failure.empty()) {
      throw RunError(group_->failure);
    }
  }

  void fail(const std::string& reason) override {
    const Lock lock(group_->mutex);
    record_failure(name(rank_) + " failed: " + reason);
  }

  void close() override {
    const Lock lock(group_->mutex);
    mailbox(rank_).closed = true;
    wake_all();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  static constexpr int kNobody = -1;

  Mailbox& mailbox(int rank) const { return group_->mailboxes.at(rank); }

  void wake_all() {
    for (Mailbox& other : group_->mailboxes) {
      other.changed.notify_all();
    }
  }

  void record_failure(const std::string& reason) {
    if (group_->failure.empty()) {
      group_->failure = reason;
      wake_all();
    }
  }

  // False if the group has failed.
  template <typename Condition>
  bool wait(Lock& lock, int peer, Condition holds) {
    mailbox(rank_).changed.wait(lock,
                                [&] { return holds() || mailbox(peer).closed || !group_->failure.empty(); });
    if (!holds()) {
      record_failure(formatted("{} has finished, but {} still waits for it", name(peer), name(rank_)));
    }
    return group_->failure.empty();
  }

  void take(Lock& lock, int from, Channel channel, std::span<std::byte> bytes) {
    Offer*& offer = mailbox(rank_).offers[{from, channel}];
    if (!wait(lock, from, [&] { return offer != nullptr && offer->state == Offer::State::kOpen; })) {
      return;
    }
    if (offer->bytes.size() != bytes.size()) {
      record_failure(formatted("{} sent {} bytes where {} expected {}", name(from), offer->bytes.size(),
                               name(rank_), bytes.size()));
      return;
    }
    offer->state = Offer::State::kBeingCopied;
    const std::span<const std::byte> source = offer->bytes;
    lock.unlock();
    if (!bytes.empty()) {
      std::memcpy(bytes.data(), source.data(), bytes.size());
    }
    lock.lock();
    offer->state = Offer::State::kTaken;
    mailbox(from).changed.notify_all();
  }

  std::shared_ptr<LocalGroup> group_;
  int rank_;
};

}  // namespace

std::vector<std::unique_ptr<Transport>> make_local_group(const std::vector<std::string>& names) {
  const auto group = std::make_shared<LocalGroup>(names.size());
  std::vector<std::unique_ptr<Transport>> members;
  for (size_t rank = 0; rank < names.size(); ++rank) {
    group->mailboxes[rank].name = names[rank];
    members.push_back(std::make_unique<LocalTransport>(group, static_cast<int>(rank)));
  }
  return members;
}

namespace {

class Subgroup final : public Transport {
 public:
  Subgroup(Transport& whole, std::vector<int> ranks)
      : whole_(whole), ranks_(std::move(ranks)), rank_(place_of(whole.rank())) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(ranks_.size()); }
  std::string name(int rank) const override { return whole_.name(ranks_.at(rank)); }
  std::string description() const override { return whole_.description(); }

  void send(int to, Channel channel, std::span<const std::byte> bytes) override {
    whole_.send(ranks_.at(to), channel, bytes);
  }
  void receive(int from, Channel channel, std::span<std::byte> bytes) override {
    whole_.receive(ranks_.at(from), channel, bytes);
  }
  void exchange(int to, std::span<const std::byte> sent, int from, std::span<std::byte> received,
                Channel channel) override {
    whole_.exchange(ranks_.at(to), sent, ranks_.at(from), received, channel);
  }

  void check() const override { whole_.check(); }
  void fail(const std::string& reason) override { whole_.fail(reason); }
  void close() override {}

 private:
  int place_of(int whole_rank) const {
    const auto found = std::ranges::find(ranks_, whole_rank);
    return found == ranks_.end() ? -1 : static_cast<int>(found - ranks_.begin());
  }

  Transport& whole_;
  std::vector<int> ranks_;
  int rank_;  // -1 for an outsider, which may still ask for names
};

}  // namespace

std::unique_ptr<Transport> make_subgroup(Transport& whole, std::vector<int> ranks) {
  return std::make_unique<Subgroup>(whole, std::move(ranks));
}

}  // namespace cnnbench::cluster
