#include "results/analysis/node_checks.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "base/format.h"

namespace cnnbench {
namespace {

struct NodeResource {
  const char* name;
  double least_share;  // of the usual amount
  std::function<double(const StoredResult&)> amount;
};

// Adds the nodes that have too little to `lacking`, which keeps the first reason of each.
void require_resource(const std::vector<NodeSpeed*>& nodes, const NodeResource& resource,
                      std::map<NodeSpeed*, std::string>& lacking) {
  std::vector<std::pair<double, NodeSpeed*>> amounts;
  for (NodeSpeed* node : nodes) {
    double least = kNoFigure;
    for (const StoredResult* run : node->trials) {
      least = std::fmin(least, resource.amount(*run));
    }
    if (least > 0) {
      amounts.emplace_back(least, node);
    }
  }
  std::ranges::sort(amounts);
  for (const auto& [amount, node] : amounts) {
    if (const double usual = amounts[amounts.size() / 2].first; amount < resource.least_share * usual) {
      lacking.try_emplace(
          node, formatted("it has {:.4g} {}, and a typical node {:.4g}", amount, resource.name, usual));
    }
  }
}

// All that decides the bits of a burn-in's fixed step, beyond the case itself.
std::string arithmetic_key(const StoredResult& run) {
  std::string key =
      run.processor() + "\n" +
      key_of(run, {"threads", "seed", "num_warmup_batches", "--data_dir", "--load_weights", "--load_batch"});
  for (const auto& [name, value] : run.software) {
    // What a variable such as ONEDNN_MAX_CPU_ISA changes shows in the engine's description.
    if (name != "kernel" && name != "huge_pages" && name != "started_by" && !name.starts_with('$')) {
      key += name + "=" + value + "\n";
    }
  }
  return key;
}

using CasesByNode = std::map<std::string, std::set<size_t>>;  // the cases are places in the list of fleets

bool mostly_ran_the_same(const CasesByNode& nodes) {
  std::map<std::set<size_t>, size_t> counts;
  return std::ranges::any_of(nodes,
                             [&](const auto& node) { return 2 * ++counts[node.second] >= nodes.size(); });
}

void add_missing_among(const CasesByNode& nodes, std::vector<Fleet>& fleets) {
  std::map<size_t, std::vector<const std::set<size_t>*>> runners;
  for (const auto& entry : nodes) {
    for (const size_t index : entry.second) {
      runners[index].push_back(&entry.second);
    }
  }
  for (const auto& [index, ran] : runners) {
    // What one node, or a tenth of them, ran besides is an experiment.
    const bool by_most = 2 * ran.size() > nodes.size();
    if (2 * ran.size() < nodes.size() && (ran.size() < 2 || 10 * ran.size() < nodes.size())) {
      continue;
    }
    const std::set<size_t>& of_a_runner = *ran.front();
    for (const auto& [name, cases] : nodes) {
      // A node that shares no case with these may belong to another fleet.
      if (!cases.contains(index) &&
          (by_most || std::ranges::any_of(cases, [&](size_t one) { return of_a_runner.contains(one); }))) {
        fail_node(fleets[index].nodes.emplace_back(NodeSpeed{.name = name}),
                  formatted("it has no run of '{}'", fleets[index].case_name));
      }
    }
  }
}

}  // namespace

void fail_node(NodeSpeed& node, const std::string& reason) {
  node.standing = Standing::kFailed;
  node.remark += (node.remark.empty() ? "" : "; ") + reason;
}

void check_hardware(Fleet& fleet) {
  std::map<std::string, std::vector<NodeSpeed*>> by_processor;
  std::map<std::string, double> units;  // by host
  for (NodeSpeed& node : fleet.nodes) {
    const StoredResult& run = representative(node.trials);
    by_processor[run.processor()].push_back(&node);
    units[run.host] += run.trial.unit.empty() || run.trial.unit.starts_with(run.host) ? 0 : 1;
  }
  const auto of_machine = [](const char* fact) {
    return [fact](const StoredResult& run) { return run.figure(fact); };
  };
  // The NUMA nodes of a sound machine may differ in size.
  const auto of_process = [](const char* fact) {
    return [fact](const StoredResult& run) {
      return run.trial.unit.starts_with("numa") ? kNoFigure : run.figure(fact);
    };
  };
  constexpr double kLeastMemory = 0.95;  // the kernel and the firmware keep a little, and not always the same
  const std::vector<NodeResource> resources = {
      {"GiB of memory", kLeastMemory, [](const StoredResult& run) { return run.memory_bytes / 0x1p30; }},
      {"GiB of GPU memory", kLeastMemory,
       [](const StoredResult& run) { return run.gpu_memory_bytes / 0x1p30; }},
      {"logical CPUs", 1, of_machine("logical_cpus")},
      {"cores", 1, of_machine("physical_cores")},
      {"usable CPUs", 1, of_process("usable_cpus")},
      {"threads", 1, of_process("threads")},
      {"GPUs or other units on its host", 1, [&](const StoredResult& run) { return units[run.host]; }}};
  std::map<NodeSpeed*, std::string> lacking;
  for (const auto& entry : by_processor) {
    for (const NodeResource& resource : resources) {
      require_resource(entry.second, resource, lacking);
    }
  }
  for (const auto& [node, reason] : lacking) {
    fail_node(*node, reason);
  }
}

void check_checksums(Fleet& fleet) {
  struct Ballot {
    std::map<std::string, std::set<NodeSpeed*>> by_checksum;
    size_t votes = 0;
    bool must_agree = true;
  };
  std::map<std::string, Ballot> ballots;
  for (NodeSpeed& node : fleet.nodes) {
    for (const StoredResult* run : sound_trials(node.trials)) {
      if (!run->checksum.empty()) {
        Ballot& ballot = ballots[arithmetic_key(*run)];
        ballot.votes += ballot.by_checksum[run->checksum].insert(&node).second ? 1 : 0;
        ballot.must_agree = ballot.must_agree && run->checksum_repeats;
      }
    }
  }
  for (const auto& entry : ballots) {
    const Ballot& ballot = entry.second;
    const auto& [usual, agreeing] =
        *std::ranges::max_element(ballot.by_checksum, {}, [](const auto& one) { return one.second.size(); });
    // A majority shows that the step repeats, even on an engine that does not promise it.
    const bool has_majority = 2 * agreeing.size() > ballot.votes;
    for (const auto& [checksum, nodes] : ballot.by_checksum) {
      if (has_majority ? checksum == usual : !ballot.must_agree) {
        continue;
      }
      for (NodeSpeed* node : nodes) {
        fail_node(*node, formatted("its burn-in checksum is {}, and the same arithmetic gave {}", checksum,
                                   has_majority ? usual + " on most nodes" : "another elsewhere"));
      }
    }
  }
}

void add_missing_nodes(std::vector<Fleet>& fleets, bool only_if_planned) {
  CasesByNode cases;
  std::map<std::string, std::string> kinds;
  for (size_t index = 0; index < fleets.size(); ++index) {
    for (const NodeSpeed& node : fleets[index].nodes) {
      // A file that stands for a node cannot hold another case.
      if (const StoredResult& run = representative(node.trials); node.name != run.source) {
        cases[node.name].insert(index);
        const std::string& unit = run.trial.unit;
        const bool is_host = !run.host.empty() && unit.starts_with(run.host);
        std::string& kind = kinds[node.name];
        kind = std::max(kind, (is_host ? "" : unit.substr(0, unit.find(' '))) + "\n" + run.fact("cpu"));
      }
    }
  }
  // Machines of another kind may have cases of their own, and so may a host beside its GPUs or NUMA nodes.
  std::map<std::string, CasesByNode> by_kind;
  for (auto& [name, ran] : cases) {
    by_kind[kinds[name]][name] = std::move(ran);
  }
  for (const auto& entry : by_kind) {
    if (!only_if_planned || mostly_ran_the_same(entry.second)) {
      add_missing_among(entry.second, fleets);
    }
  }
}

}  // namespace cnnbench
