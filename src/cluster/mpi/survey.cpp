#include "cluster/mpi/survey.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace cnnbench::cluster {
namespace {

std::vector<std::string> host_names(MPI_Comm ranks, int size) {
  constexpr int kRoom = MPI_MAX_PROCESSOR_NAME + 1;
  char own[kRoom] = {};
  int length = 0;
  require_mpi(MPI_Get_processor_name(own, &length));
  std::vector<char> all(static_cast<size_t>(size) * kRoom);
  require_mpi(MPI_Allgather(own, kRoom, MPI_CHAR, all.data(), kRoom, MPI_CHAR, ranks));
  std::vector<std::string> names;
  names.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    names.emplace_back(&all[static_cast<size_t>(rank) * kRoom]);
  }
  return names;
}

int64_t bytes_received_over_tcp() {
  int64_t total = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(std::stoi(entry.path().filename()), IPPROTO_TCP, TCP_INFO, &info, &size) == 0) {
      total += static_cast<int64_t>(info.tcpi_bytes_received);
    }
  }
  return total;
}

// No MPI says which way a message took, and its layers (UCX, libfabric) fall back to TCP on their own. So a
// message goes round the ring, and the kernel tells whether it came through a socket.
std::string observed_routes(MPI_Comm ranks, int rank, const std::vector<std::string>& hosts) {
  constexpr int kProbeBytes = 256 << 10;
  const int size = static_cast<int>(hosts.size());
  const int previous = (rank + size - 1) % size;
  std::vector<char> probe(kProbeBytes);
  const int64_t before = bytes_received_over_tcp();
  require_mpi(MPI_Barrier(ranks));
  require_mpi(MPI_Sendrecv_replace(probe.data(), kProbeBytes, MPI_BYTE, (rank + 1) % size, 0, previous, 0,
                                   ranks, MPI_STATUS_IGNORE));
  const bool over_tcp = bytes_received_over_tcp() - before >= kProbeBytes / 2;

  constexpr const char* kRoutes[] = {"shared memory", "TCP within a machine",
                                     "RDMA or another fabric between machines", "TCP between machines"};
  int seen = 1 << ((hosts[previous] == hosts[rank] ? 0 : 2) + (over_tcp ? 1 : 0));
  require_mpi(MPI_Allreduce(MPI_IN_PLACE, &seen, 1, MPI_INT, MPI_BOR, ranks));
  std::vector<std::string> routes;
  for (int route = 0; route < std::ssize(kRoutes); ++route) {
    if ((seen >> route & 1) != 0) {
      routes.emplace_back(kRoutes[route]);
    }
  }
  return join(routes, ", and ");
}

// The standard only recommends it. Libraries choose their algorithm by the size.
bool sums_alike_on_all_ranks(MPI_Comm ranks, int rank) {
  Random random(rank);
  std::string all_sums;
  for (const int count : {7, 1'000, 100'000}) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return random.uniform(-1, 1) / 3; });
    std::vector<float> sums(count);
    MPI_Request request = MPI_REQUEST_NULL;
    require_mpi(MPI_Iallreduce(values.data(), sums.data(), count, MPI_FLOAT, MPI_SUM, ranks, &request));
    require_mpi(MPI_Wait(&request, MPI_STATUS_IGNORE));
    all_sums.append(reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(float));
  }
  const uint64_t digest = std::hash<std::string>()(all_sums);
  uint64_t common[] = {digest, ~digest};
  require_mpi(MPI_Allreduce(MPI_IN_PLACE, common, 2, MPI_UINT64_T, MPI_BAND, ranks));
  return common[0] == ~common[1];
}

}  // namespace

std::string mpi_error_text(int code) {
  char text[MPI_MAX_ERROR_STRING + 1] = {};
  int length = 0;
  MPI_Error_string(code, text, &length);
  return formatted("got an error from {}: {}. See the other ranks' output.", mpi_library_name(),
                   std::string(text));
}

void require_mpi(int code) {
  if (code != MPI_SUCCESS) {
    throw RunError(mpi_error_text(code));
  }
}

std::string mpi_library_name() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING + 1, '\0');
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  // Open MPI goes on after a comma, and MPICH pads with tabs and has many lines.
  text.resize(text.find_first_of(std::string_view(",\n\0", 3)));
  std::ranges::replace(text, '\t', ' ');
  std::vector<std::string> words = split(text, ' ');
  std::erase_if(words, [](const std::string& word) {
    return word.empty() || word == ":" || word.starts_with("Version");
  });
  return join(words, " ");
}

CarrierFacts survey_ranks(MPI_Comm ranks, int rank, int size) {
  const std::vector<std::string> hosts = host_names(ranks, size);
  CarrierFacts facts{.description = mpi_library_name()};
  for (int peer = 0; peer < size; ++peer) {
    facts.names.push_back(formatted("rank {} ({})", peer, hosts[peer]));
  }
  if (size > 1) {
    facts.description += " (" + observed_routes(ranks, rank, hosts) + ")";
  }
  if (sums_alike_on_all_ranks(ranks, rank)) {
    facts.all_reduce_name = "MPI_Iallreduce";
  }
  return facts;
}

}  // namespace cnnbench::cluster
