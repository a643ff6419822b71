#include <algorithm>
#include <utility>

#include "cluster/join.h"

namespace cnnbench {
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

}  // namespace cnnbench
