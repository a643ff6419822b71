#include "cluster/join.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <random>
#include <set>

#include "base/child_process.h"
#include "base/error.h"
#include "base/module.h"
#include "base/random.h"
#include "base/text.h"
#include "cluster/launcher.h"
#include "cluster/mesh.h"

namespace cnnbench::cluster {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressList look_up(const Address& address, int& error) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  return {error == 0 ? found : nullptr, freeaddrinfo};
}

}  // namespace

std::string Address::text() const {
  return (is_ipv6() ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

std::optional<Address> parse_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) {
    return std::nullopt;
  }
  Address address{.host = std::string(text.substr(0, colon))};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (bracketed) {
    address.host = address.host.substr(1, address.host.size() - 2);
  }
  address.port = integer_from<int>(text.substr(colon + 1)).value_or(0);
  const auto may_be_in_host = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(".-_:%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (address.port < 1 || address.port > 65535 || address.host.empty() || bracketed != address.is_ipv6() ||
      !std::ranges::all_of(address.host, may_be_in_host)) {
    return std::nullopt;
  }
  return address;
}

Resolution resolve(const Address& address) {
  int error = 0;
  const AddressList found = look_up(address, error);
  Resolution resolution{.error = error == 0 ? "" : gai_strerror(error)};
  for (const addrinfo* entry = found.get(); entry != nullptr; entry = entry->ai_next) {
    char host[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST) == 0 &&
        std::ranges::count(resolution.numeric, std::string(host), &Address::host) == 0) {
      resolution.numeric.push_back({host, address.port});
    }
  }
  return resolution;
}

int listening_error(const Address& address) {
  int error = 0;
  const AddressList found = look_up(address, error);
  if (!found) {
    return EADDRNOTAVAIL;
  }
  const int descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) {
    return errno == EAFNOSUPPORT ? EADDRNOTAVAIL : errno;
  }
  // The connections of a job that has just ended do not count.
  const int on = 1;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  error = bind(descriptor, found->ai_addr, found->ai_addrlen) == 0 ? 0 : errno;
  close(descriptor);
  return error;
}

namespace {

const CarrierModule& mpi_module() {
  const ModuleName name{.file = "mpi", .what = "the MPI transport", .remedy = "See docs/networks.md."};
  const auto& module = load_module_as<CarrierModule>(name);
  // Open MPI refuses to start without one, though it only looks there for settings.
  setenv("HOME", "/dev/null", /*replace=*/0);
  return module;
}

const CarrierModule& grpc_module() {
  return load_module_as<CarrierModule>(
      {.file = "grpc", .what = "the gRPC transport", .remedy = "See docs/networks.md."});
}

}  // namespace

void check_members(const std::vector<Member>& members) {
  std::set<std::string> addresses;
  for (const Member& member : members) {
    if (!parse_address(member.address)) {
      throw UsageError(
          formatted("the address of {}, '{}', is not HOST:PORT with a port from 1 to 65535. Write it "
                    "as in node7:2222 or [::1]:2222.",
                    member.name, member.address));
    }
    if (!addresses.insert(member.address).second) {
      throw UsageError(
          formatted("the address of {}, '{}', is listed twice. Give each process a port of its own.",
                    member.name, member.address));
    }
  }
}

std::unique_ptr<Transport> join_hosts(const std::vector<Member>& members, int rank,
                                      const JoinOptions& options) {
  check_members(members);
  return join_mesh(grpc_module(), members, rank, options);
}

std::unique_ptr<Transport> join_launched_ranks(const JoinOptions& options) {
  const Launch launch = current_launch();
  require_joinable(launch);
  std::vector<Member> members(launch.ranks);
  for (int rank = 0; rank < launch.ranks; ++rank) {
    members[rank].name = formatted("rank {}", rank);
  }
  return join_mesh(mpi_module(), members, launch.rank, options);
}

std::string matching_mpirun() {
  const std::string_view mpirun = mpi_module().mpirun;
  if (mpirun.empty()) {
    throw RunError("the MPI that cnnbench was built with has no mpirun. Start the ranks with srun.");
  }
  const std::filesystem::path bundled = bundled_file("mpi", "bin/mpirun");
  // A package names it relative to the program.
  return bundled.empty() ? own_program().parent_path() / mpirun : bundled;
}

std::vector<std::string> local_mpirun_command(int ranks) {
  std::vector<std::string> words = {matching_mpirun(), "-n", std::to_string(ranks)};
  if (mpi_module().is_open_mpi) {
    words.insert(words.end(), {"--oversubscribe", "--bind-to", "none", "--mca", "btl_tcp_if_include", "lo"});
    if (geteuid() == 0) {
      words.emplace_back("--allow-run-as-root");
    }
  }
  return words;
}

namespace {

// Raise it with any change to the streams, their framing or the heartbeats. Later messages need no version,
// because a job first compares its sources. Every version starts a handshake with the same four numbers.
constexpr uint64_t kProtocolVersion = 2;

std::string roster_of(const std::vector<Member>& members) {
  std::vector<std::string> entries;
  entries.reserve(members.size());
  for (const Member& member : members) {
    entries.push_back(member.name + " at " + member.address);
  }
  return join(entries, ", ");
}

uint64_t roster_digest(const std::vector<Member>& members) {
  return Random(0).fork(roster_of(members)).bits();
}

// Empty unless every word is a number.
std::vector<uint64_t> numbers_in(std::string_view text) {
  std::vector<uint64_t> numbers;
  for (const std::string& word : split(text, ' ')) {
    const std::optional<uint64_t> number = integer_from<uint64_t>(word);
    if (!number) {
      return {};
    }
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

std::string new_handshake(const std::vector<Member>& members, int caller, int callee) {
  std::random_device entropy("/dev/urandom");
  std::uniform_int_distribution<uint64_t> word;
  return formatted("{} {} {} {} {} {}", kProtocolVersion, roster_digest(members), caller, callee,
                   word(entropy), word(entropy));
}

HandshakeCheck check_handshake(std::string_view text, const std::vector<Member>& members, int own_rank) {
  constexpr size_t kLongestHandshake = 256;
  constexpr size_t kLongestRoster = 600;
  const std::vector<uint64_t> numbers = numbers_in(text.size() > kLongestHandshake ? "" : text);
  HandshakeCheck check;
  if (numbers.size() >= 4 && numbers[2] < members.size() && static_cast<int>(numbers[2]) != own_rank) {
    check.caller = static_cast<int>(numbers[2]);
  }
  std::string detail;
  if (numbers.size() != 6 || numbers[0] != kProtocolVersion) {
    check.fault = "the two are different versions of cnnbench";
  } else if (numbers[1] != roster_digest(members)) {
    check.fault = "their lists of hosts differ";
    detail = formatted("; that of {} is: {}", members[own_rank].name,
                       roster_of(members).substr(0, kLongestRoster));
  } else if (numbers[3] != static_cast<uint64_t>(own_rank)) {
    check.fault = "that address leads to " + members[own_rank].name;
  } else if (check.caller.value_or(own_rank) <= own_rank) {
    check.fault = "the call makes no sense";
  }
  check.explanation = check.fault + detail;
  return check;
}

}  // namespace cnnbench::cluster
