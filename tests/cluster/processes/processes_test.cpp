#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "base/child_process.h"
#include "base/files.h"
#include "base/random.h"
#include "base/sanitizers.h"
#include "base/text.h"
#include "cluster/join.h"
#include "support/temporary_folder.h"

namespace cnnbench::cluster {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

constexpr double kPatience = 60;  // seconds; far below any deadline that a test does not shorten

// An address of the loopback network that only this process's tests use, so ports cannot clash.
std::string own_host() {
  return formatted("127.{}.{}.{}", 1 + (getpid() >> 16), getpid() >> 8 & 255, getpid() & 255);
}
std::string own_address(int index) { return formatted("{}:{}", own_host(), 21000 + index); }

class Socket {
 public:
  Socket() = default;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(descriptor_); }

  bool connect_to(int index) const { return connect(descriptor_, at(index), sizeof address_) == 0; }
  bool listen_at(int index) const {
    const int on = 1;
    setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(descriptor_, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    return bind(descriptor_, at(index), sizeof address_) == 0 && listen(descriptor_, 8) == 0;
  }
  void write(const std::string& bytes) const { send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

 private:
  const sockaddr* at(int index) const {
    address_ = {
        .sin_family = AF_INET, .sin_port = htons(21000 + index), .sin_addr = {htonl(0x7F010000 + getpid())}};
    return reinterpret_cast<const sockaddr*>(&address_);
  }

  int descriptor_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  mutable sockaddr_in address_{};
};

class Process {
 public:
  explicit Process(const std::vector<std::string>& command, ChildOptions options = {}) {
    options.output = options.errors =
        open((folder_.path() / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    // Open MPI would take a second to look for network cards.
    options.environment.insert(options.environment.end(),
                               {{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "^ofi,uct,usnic,tcp"}});
    child_.emplace(command, options);
    close(options.output);
  }

  // All that it printed, and then how it ended.
  std::string outcome() {
    const std::optional<ChildEnd> end = child_->wait_for(kPatience);
    if (!end) {
      child_->send_signal(SIGTERM);  // which mpirun passes on
      child_->wait_for(5);
    }
    return read_file_if_present(folder_.path() / "log").value_or("") +
           (!end               ? "[hangs]"
            : end->signal != 0 ? "[signal]"
                               : formatted("[status {}]", end->exit_status));
  }

 private:
  TemporaryFolder folder_;
  std::optional<ChildProcess> child_;
};

std::vector<std::string> member_command(const std::string& scene, Deadlines deadlines) {
  return {own_program().parent_path() / "cluster_member", scene, std::to_string(deadlines.start),
          std::to_string(deadlines.silence), std::to_string(deadlines.message)};
}

constexpr Deadlines kLong{300, 300, 300};

std::vector<std::string> host_command(const std::string& scene, int rank,
                                      const std::vector<std::string>& addresses,
                                      Deadlines deadlines = kLong) {
  std::vector<std::string> command = member_command(scene, deadlines);
  command.push_back(std::to_string(rank));
  command.insert(command.end(), addresses.begin(), addresses.end());
  return command;
}

class Job : public testing::TestWithParam<std::string> {
 protected:
  static bool on_mpi() { return GetParam() == "mpi"; }

  // The outcome of each of four ranks but rank 1, or that of mpirun.
  static std::vector<std::string> outcomes(const std::string& scene, Deadlines deadlines) {
    if (on_mpi()) {
      std::vector<std::string> command = local_mpirun_command(4);
      std::ranges::copy(member_command(scene, deadlines), std::back_inserter(command));
      return {Process(command).outcome()};
    }
    const std::vector<std::string> addresses = {own_address(0), own_address(1), own_address(2),
                                                own_address(3)};
    Process last(host_command(scene, 3, addresses, deadlines));
    Process culprit(host_command(scene, 1, addresses, deadlines));
    Process third(host_command(scene, 2, addresses, deadlines));
    Process first(host_command(scene, 0, addresses, deadlines));
    return {first.outcome(), third.outcome(), last.outcome()};
  }

  static void expect_failure(const std::string& scene, Deadlines deadlines, const std::string& pattern) {
    // Some launchers report the signal with which they ended the rest.
    EXPECT_THAT(
        outcomes(scene, deadlines),
        testing::Each(AllOf(ContainsRegex(pattern), ContainsRegex(on_mpi() ? "status [1-9]" : "status 1]"))));
  }
};

TEST_P(Job, CarriesMessagesOnIndependentChannels) {
  const char* described =
      on_mpi() ? "among 4 processes, over .*MPI.*shared memory" : "ring among 4 processes, over gRPC";
  EXPECT_THAT(outcomes("work", kLong),
              testing::Each(AllOf(ContainsRegex(described), HasSubstr("[status 0]"))));
}

TEST_P(Job, WaitsForAMemberThatComputesForLongerThanItMayBeSilent) {
  EXPECT_THAT(outcomes("slow", {300, 2, 300}), testing::Each(HasSubstr("[status 0]")));
}

TEST_P(Job, EndsWhenAMemberNeverComes) {
  const double seconds = kSanitized ? 10 : 1.5;  // enough for the others to start
  expect_failure("never_come", {seconds, 300, 300},
                 on_mpi() ? "all 4 ranks to start MPI.*--startup_timeout_secs"
                          : "in vain for.* rank 1 .*--startup_timeout_secs");
}

TEST_P(Job, EndsWhenAMemberDies) {
  if (on_mpi()) {  // mpirun ends the rest before they heartbeat
    EXPECT_THAT(outcomes("die", kLong).front(), ContainsRegex("(rank 1|BAD TERMINATION).*status [1-9]"));
  } else {
    expect_failure("die", kLong, "told: rank 1 \\([^)]*\\) is gone");
  }
}

TEST_P(Job, EndsWhenAMemberFreezes) {
  expect_failure("freeze", {300, 2, 300},
                 "told: rank 1 \\([^)]*\\) has sent no heartbeat for 2 s.*--peer_timeout_secs");
}

TEST_P(Job, PassesAFailureOn) {
  expect_failure("fail", kLong, ": rank 1 \\([^)]*\\) failed: its disk is full");
}

TEST_P(Job, EndsWhenALiveMemberIsStuck) {
  expect_failure("stuck", {300, 300, 1}, "waited for .*rank 1 .*stuck.*--message_timeout_secs");
}

TEST_P(Job, RefusesAMessageOfTheWrongSize) {
  expect_failure("wrong_size", kLong, "rank 1 \\([^)]*\\) sent a message of another size than the 4 bytes");
}

TEST_P(Job, EndsWhenAMemberFinishesTooEarly) {
  expect_failure("finish_early", kLong, "rank 1 \\([^)]*\\) has finished, but rank 0");
}

INSTANTIATE_TEST_SUITE_P(Transports, Job, testing::Values("grpc", "mpi"),
                         [](const auto& tested) { return tested.param; });

TEST(Hosts, StrangersAndGarbageLeaveTheJobAlone) {
  const std::vector<std::string> addresses = {own_address(0), own_address(1)};
  // Nothing listens on the proxy's port.
  const ChildOptions behind_a_proxy{
      .environment = {{"grpc_proxy", "http://" + own_address(9)}, {"no_proxy", ""}}};
  Process first(host_command("work", 0, addresses), behind_a_proxy);

  EXPECT_THAT(Process(host_command("work", 1, {own_address(0), own_address(2)})).outcome(),
              AllOf(HasSubstr("lists of hosts differ"), testing::Not(HasSubstr(own_address(1))),
                    HasSubstr("[status 1]")));
  Random random(1);
  std::list<Socket> strangers;
  for (const char* start : {"", "GET / HTTP/1.1\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"}) {
    std::string garbage(100'000, '\0');
    std::ranges::generate(garbage, [&] { return static_cast<char>(random.bits()); });
    ASSERT_TRUE(strangers.emplace_back().connect_to(0));
    strangers.back().write(start + garbage);
  }
  ASSERT_TRUE(strangers.emplace_back().connect_to(0));

  EXPECT_THAT(Process(host_command("work", 1, addresses), behind_a_proxy).outcome(), HasSubstr("[status 0]"));
  EXPECT_THAT(first.outcome(), HasSubstr("[status 0]"));
}

TEST(Hosts, AMemberWithOtherListsIsToldTheRightOnes) {
  const std::vector<std::string> addresses = {own_address(0), own_address(1)};
  Process first(host_command("work", 0, addresses));
  EXPECT_THAT(Process(host_command("work", 1, {own_address(0), own_address(1), own_address(2)})).outcome(),
              AllOf(HasSubstr("that of rank 0 is: rank 0 at " + own_address(0)), HasSubstr("[status 1]")));
  EXPECT_THAT(Process(host_command("work", 1, addresses)).outcome(), HasSubstr("[status 0]"));
  EXPECT_THAT(first.outcome(), HasSubstr("[status 0]"));
}

TEST(Hosts, APortInUseIsNeverShared) {
  const Socket other;
  ASSERT_TRUE(other.listen_at(0));
  EXPECT_THAT(Process(host_command("work", 0, {own_address(0), own_address(1)})).outcome(),
              AllOf(HasSubstr("cannot listen on " + own_address(0) + ": Address already in use"),
                    HasSubstr("[status 1]")));
}

TEST(Mpi, AnotherLibrarysLauncherIsDiagnosed) {
  EXPECT_THAT(
      Process(member_command("work", kLong), {.environment = {{"MV2_COMM_WORLD_SIZE", "2"}}}).outcome(),
      AllOf(HasSubstr("makes it rank 0 of 1"), HasSubstr("CNNBENCH_MPI"), HasSubstr("[status 1]")));
}

}  // namespace
}  // namespace cnnbench::cluster
