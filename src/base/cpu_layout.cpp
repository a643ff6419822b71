#include "base/cpu_layout.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/kernel_files.h"
#include "base/text.h"

namespace cnnbench::inline base {

AffinityMask::AffinityMask(const std::vector<int>& cpus) {
  for (const int cpu : cpus) {
    CPU_SET_S(cpu, sizeof sets_, sets_.data());
  }
}

AffinityMask AffinityMask::of_thread(int thread_id) {
  AffinityMask mask;
  sched_getaffinity(thread_id, sizeof mask.sets_, mask.sets_.data());
  return mask;
}

std::vector<int> AffinityMask::cpus() const {
  std::vector<int> cpus;
  for (int cpu = 0, count = CPU_COUNT_S(sizeof sets_, sets_.data()); std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets_, sets_.data())) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

bool AffinityMask::apply() const { return sched_setaffinity(0, sizeof sets_, sets_.data()) == 0; }

namespace {

std::vector<int> read_number_list(const std::filesystem::path& file) {
  return number_list(kernel_text(file));
}

CpuList joined_cpus(const std::vector<CpuList>& lists, Range range) {
  CpuList cpus;
  for (int64_t index = range.begin; index < range.end; ++index) {
    cpus.insert(cpus.end(), lists[index].begin(), lists[index].end());
  }
  return cpus;
}

void share_node(const NumaNode& node, int count, std::vector<CpuList>& shares) {
  std::vector<CpuList> units = node.cores;
  if (count > std::ssize(units)) {
    units.clear();
    for (const int cpu : node.cpus()) {
      units.push_back({cpu});
    }
  }
  for (int index = 0; index < count; ++index) {
    shares.push_back(count > std::ssize(units)
                         ? units[index % units.size()]
                         : joined_cpus(units, even_part(std::ssize(units), count, index)));
  }
}

}  // namespace

CpuList NumaNode::cpus() const { return joined_cpus(cores, {.end = std::ssize(cores)}); }

CpuList allowed_cpus() {
  const CpuList cpus = AffinityMask::of_thread(0).cpus();
  return cpus.empty() ? online_cpus() : cpus;
}

CpuList online_cpus(const std::filesystem::path& root) {
  const CpuList cpus = read_number_list(root / "sys/devices/system/cpu/online");
  return cpus.empty() ? CpuList{0} : cpus;
}

std::vector<NumaNode> numa_nodes(const CpuList& cpus, const std::filesystem::path& root) {
  const std::filesystem::path system = root / "sys/devices/system";
  std::map<int, int> node_of;
  for (const int node : read_number_list(system / "node/online")) {
    for (const int cpu : read_number_list(system / "node" / ("node" + std::to_string(node)) / "cpulist")) {
      node_of[cpu] = node;
    }
  }
  std::map<int, std::map<int, CpuList>> cores;  // by node, and by their first CPU
  for (const int cpu : cpus) {
    const CpuList siblings =
        read_number_list(system / "cpu" / ("cpu" + std::to_string(cpu)) / "topology/thread_siblings_list");
    cores[node_of[cpu]][siblings.empty() ? cpu : siblings.front()].push_back(cpu);
  }
  std::vector<NumaNode> nodes;
  for (const auto& [number, own_cores] : cores) {
    nodes.push_back({.number = number});
    for (const auto& [first, threads] : own_cores) {
      nodes.back().cores.push_back(threads);
    }
  }
  return nodes;
}

std::vector<CpuList> share_cpus(const std::vector<NumaNode>& nodes, int count) {
  std::vector<CpuList> shares;
  if (count <= std::ssize(nodes)) {
    NumaNode whole_nodes;
    for (const NumaNode& node : nodes) {
      whole_nodes.cores.push_back(node.cpus());
    }
    share_node(whole_nodes, count, shares);
    return shares;
  }
  // Each next user goes where its share is largest.
  std::vector<int> users(nodes.size());
  for (int user = 0; user < count; ++user) {
    size_t best = 0;
    for (size_t node = 1; node < nodes.size(); ++node) {
      if (nodes[node].cores.size() * (users[best] + 1) > nodes[best].cores.size() * (users[node] + 1)) {
        best = node;
      }
    }
    ++users[best];
  }
  for (size_t node = 0; node < nodes.size(); ++node) {
    share_node(nodes[node], users[node], shares);
  }
  return shares;
}

bool bind_thread(const CpuList& cpus) { return AffinityMask(cpus).apply(); }

std::string format_cpus(CpuList cpus) {
  std::ranges::sort(cpus);
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) {
      ++last;
    }
    runs.push_back(std::to_string(cpus[first]) + (last > first ? "-" + std::to_string(cpus[last]) : ""));
  }
  return join(runs, ",");
}

}  // namespace cnnbench::inline base
