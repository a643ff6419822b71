#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace cnnbench::cluster {

// Messages on one channel keep their order, and never wait for those of another.
enum class Channel : uint8_t { kControl, kGradients, kWeights };

// Last messages between the members that are left of a failed group, on kControl.
class Survivors {
 public:
  virtual ~Survivors() = default;

  virtual const std::vector<int>& ranks() const = 0;  // as Transport::survivors()
  // These fail if the peer is not among those, has left, or falls silent.
  virtual bool send(int to, std::vector<std::byte> bytes) = 0;
  virtual std::optional<std::vector<std::byte>> receive(int from, size_t bytes) = 0;
};

// Messages between the members of a group: threads of one process, or processes. Several threads may call
// it at once, as long as no two send, or receive, on one channel with one peer.
//
// Once a member is lost or has failed, or a deadline has passed, every call throws a RunError that names it.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::string name(int rank) const = 0;  // as in "worker 1 (node7:2222)"
  virtual std::string description() const = 0;   // what really carries the bytes

  // Both ends know a message's size. send() may wait until the peer receives.
  virtual void send(int to, Channel channel, std::span<const std::byte> bytes) = 0;
  virtual void receive(int from, Channel channel, std::span<std::byte> bytes) = 0;
  // Both at once, so that a ring cannot deadlock.
  virtual void exchange(int to, std::span<const std::byte> sent, int from, std::span<std::byte> received,
                        Channel channel) = 0;
  // The name of the library's own all-reduce over the whole group. Empty if it has none.
  virtual std::string native_all_reduce_name() const { return ""; }
  // That all-reduce, on kGradients. Only if it has a name.
  virtual void native_all_reduce(std::span<float> /*values*/) {
    throw std::logic_error("this transport has no all-reduce of its own");
  }

  // Throws if the group has failed.
  virtual void check() const = 0;
  // Makes every member's calls throw, with this member's name and the reason. Never throws.
  virtual void fail(const std::string& reason) = 0;
  // If a group of processes fails, `handover` runs on another thread before any call throws, so that state
  // can move to the member that will save it. An empty one ends that.
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  virtual void set_handover(std::function<void(Survivors&)> /*handover*/) {}
  // Once a group of processes has failed: this member and those that are known to be alive, in order.
  virtual std::vector<int> survivors() const { return {}; }
  // For a member that has no part in the work: its close() then waits for as long as the others are alive,
  // even if no message moves.
  virtual void stand_by() {}
  // Leaves in good order, once every member does. Destroying a transport without that is a failure.
  virtual void close() = 0;
};

// For threads of this process, one for each name. There is no deadline, and close() does not wait.
std::vector<std::unique_ptr<Transport>> make_local_group(const std::vector<std::string>& names);

// These ranks of `whole`, which must outlive it, numbered from 0. Closing it does nothing.
std::unique_ptr<Transport> make_subgroup(Transport& whole, std::vector<int> ranks);

}  // namespace cnnbench::cluster
