// One process of a job in processes_test.cpp. Rank 1 is the one that misbehaves.
// Usage: cluster_member SCENE START SILENCE MESSAGE [RANK ADDRESS...]; without addresses, it joins over MPI.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "cluster/all_reduce.h"
#include "cluster/collectives.h"
#include "cluster/join.h"
#include "cluster/launcher.h"

namespace cnnbench::cluster {
namespace {

constexpr size_t kMebibyte = 1 << 20;

void compute(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

void require(bool holds, const char* what) {
  if (!holds) {
    throw RunError(std::string("wrong ") + what);
  }
}

std::vector<uint64_t> message_of(int sender, Channel channel, size_t bytes) {
  Random random = Random(sender).fork(static_cast<uint64_t>(channel)).fork(bytes);
  std::vector<uint64_t> words(bytes / sizeof(uint64_t));
  std::ranges::generate(words, [&] { return random.bits(); });
  return words;
}

void pass_round_the_ring(Transport& group, Channel channel) {
  const int previous = (group.rank() + group.size() - 1) % group.size();
  for (const size_t bytes : {size_t{0}, size_t{8}, kMebibyte, 5 * kMebibyte + 24}) {
    const std::vector<uint64_t> sent = message_of(group.rank(), channel, bytes);
    std::vector<uint64_t> received(sent.size());
    group.exchange((group.rank() + 1) % group.size(), std::as_bytes(std::span(sent)), previous,
                   std::as_writable_bytes(std::span(received)), channel);
    require(received == message_of(previous, channel, bytes), "message");
  }
}

void sum_gradients(Transport& group) {
  const auto replicas = make_local_group({"replica"});
  std::vector<float> values(300'001, static_cast<float>(group.rank() + 1));
  const auto sum = make_gradient_sum({replicas[0].get(), &group}, {}, {std::ssize(values)});
  const std::span<float> tensors[] = {values};
  sum->sum(0, tensors);
  require(std::ranges::count(values, group.size() * (group.size() + 1) / 2) == std::ssize(values), "sum");
  std::printf("%s\n", sum->description().c_str());
}

void work(Transport& group) {
  // Rank 1 takes the weights only after all else, so they must not hold up the other channels.
  std::vector<std::byte> weights(24 * kMebibyte);
  auto sending = std::async([&] { group.rank() == 0 ? group.send(1, Channel::kWeights, weights) : void(); });
  auto gradients = std::async([&] { pass_round_the_ring(group, Channel::kGradients); });
  pass_round_the_ring(group, Channel::kControl);
  gradients.get();
  sum_gradients(group);
  require(all_gather(group, std::to_string(group.rank())).back() == std::to_string(group.size() - 1),
          "texts");
  if (group.rank() == 1) {
    group.receive(0, Channel::kWeights, weights);
  }
  sending.get();
}

void misbehave(Transport& group, const std::string& scene) {
  std::byte bytes[8] = {};
  if (scene == "die" || scene == "freeze") {
    std::raise(scene == "die" ? SIGKILL : SIGSTOP);
  } else if (scene == "fail") {
    throw RunError("its disk is full.");
  } else if (scene == "wrong_size") {
    group.send(0, Channel::kControl, bytes);
  } else if (scene == "finish_early") {
    return;
  }
  compute(1000);
}

// Rank 0 is in the middle of a large exchange with rank 1, rank 2 waits for rank 0, and the rest compute.
void suffer(Transport& group) {
  std::vector<std::byte> bytes(64 * kMebibyte);
  if (group.rank() == 0) {
    group.exchange(1, bytes, 1, std::span(bytes).first(4), Channel::kControl);
  } else if (group.rank() == 2) {
    group.receive(0, Channel::kControl, bytes);
  }
  compute(1000);
}

void play(const std::vector<std::string>& words) {
  const std::string& scene = words.at(0);
  const int rank = words.size() > 4 ? std::stoi(words[4]) : current_launch().rank;
  const JoinOptions options{
      .deadlines = {std::stod(words.at(1)), std::stod(words.at(2)), std::stod(words.at(3))},
      .on_failure = [](const std::string& reason) {
        std::fprintf(stderr, "told: %s\n", reason.c_str());
        compute(0.3);  // for a call under way to throw
        _exit(1);
      }};
  std::vector<Member> members;
  for (size_t i = 5; i < words.size(); ++i) {
    members.push_back({"rank " + std::to_string(members.size()), words[i]});
  }
  if (scene == "never_come" && rank == 1) {
    compute(1000);
  }
  const auto group = members.empty() ? join_launched_ranks(options) : join_hosts(members, rank, options);
  try {
    barrier(*group);
    if (scene == "work") {
      work(*group);
    } else if (scene == "slow") {
      compute(rank == 1 ? 1.5 * options.deadlines.silence : 0);
    } else {
      rank == 1 ? misbehave(*group, scene) : suffer(*group);
    }
    group->close();
  } catch (const RunError& error) {
    std::fprintf(stderr, "thrown: %s\n", error.what());
    group->fail(error.what());
    throw;
  }
}

}  // namespace
}  // namespace cnnbench::cluster

int main(int argc, char** argv) {
  try {
    cnnbench::cluster::play({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
