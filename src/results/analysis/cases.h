#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench::results {

// The runs of one benchmark.
struct CaseRuns {
  std::string name;  // a suite's, or made from the configuration
  Trials trials;
  int speed_group = 0;  // its rank from the slowest, from 1, if only their speeds set these logs apart
};

inline constexpr std::string_view kSpeedGroupsRemark =
    "These logs name no precision, and their speeds fall into far-apart groups, as those of fp16 and fp32 "
    "do. Each group is a case.";

// Runs of the same work, wherever they ran: they share a suite's name for the case, their configuration and
// their network. In the order of first appearance.
std::vector<CaseRuns> group_by_work(const Trials& trials);

// Divides runs of one work into those for which one speed can stand: by processor or GPU, by the number of
// CPUs and threads, and logs that name no precision by far-apart speeds. Each name is a suffix for that of
// the work.
std::vector<CaseRuns> split_by_platform(const Trials& trials);

// By the network's content. Results that do not record it stay with the others, if those agree.
std::vector<CaseRuns> split_by_network(const Trials& trials);

// By work, and then by platform.
std::vector<CaseRuns> group_into_cases(const Trials& trials);

// Like group_into_cases(), but it also separates runs whose labels differ.
std::vector<CaseRuns> group_into_variants(const Trials& trials);

// Why the speed of one run says nothing about the other's: "another model (vgg16, not resnet50)". Empty if
// both ran one network in one mode, as far as they tell.
std::string other_work(const StoredResult& before, const StoredResult& after);

// Equal for runs that split_by_platform() keeps together, unless their speeds part them.
std::string platform_key(const StoredResult& result);

// Whether it failed without recording what it ran, as a damaged file does.
bool is_blank_failure(const StoredResult& result);

// The output folder of the suite that it is a trial of. Empty for any other run.
std::filesystem::path suite_folder_of(const StoredResult& result);

// The values of these facts in one string, by which to find runs that agree in them.
std::string key_of(const StoredResult& result, std::initializer_list<const char*> facts);

std::string configuration_key(const StoredResult& result);

// The work that a step does, in terms that even the oldest log gives.
std::string workload_key(const StoredResult& result);

// A trial that says what the case is, which one that crashed does not.
const StoredResult& representative(const Trials& trials);

// Gathers trials by a key, which becomes the name, in the order of first appearance.
std::vector<CaseRuns> group_by(const Trials& trials,
                               const std::function<std::string(const StoredResult&)>& key);

// Like group_by(), for a key that a crashed trial cannot give. Such a trial goes with those that ran beside
// it.
std::vector<CaseRuns> split_by(const Trials& trials,
                               const std::function<std::string(const StoredResult&)>& key);

struct Difference {
  std::string kind;  // "configuration", "hardware" or "software"
  std::string name;
  std::string before;  // several values, if the trials of one side disagree
  std::string after;

  bool operator==(const Difference&) const = default;
};

// Every fact that is not the same in all of these runs.
std::vector<Difference> differences_between(const Trials& before, const Trials& after);

std::string describe(const Difference& difference);  // "batch_size: 32 -> 64"

}  // namespace cnnbench::results
