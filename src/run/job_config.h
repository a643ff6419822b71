#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cluster/join.h"

namespace cnnbench::run {

enum class Role : uint8_t { kWorker, kServer, kController };

// Settings by name, each as a person would read it.
using Terms = std::map<std::string, std::string>;

// The processes of a run, and this one's place among them.
struct JobConfig {
  Role role = Role::kWorker;
  int64_t task = 0;  // among those of its role
  int64_t workers = 1;
  // HOST:PORT. Without them, several workers are the ranks of a launcher.
  std::vector<std::string> worker_hosts;
  std::vector<std::string> server_hosts;
  bool has_controller = false;
  std::string controller_host;
  bool has_one_log = false;  // only the controller, or else the chief, prints steps and totals
  bool can_save = false;     // this worker trains, and has a place to save that if the job fails
  cluster::Deadlines deadlines;
  std::string token;  // see JoinOptions
  Terms terms;        // the chief must have each of them too

  std::vector<cluster::Member> members() const;  // of the host lists, by rank
  bool is_chief() const { return role == Role::kWorker && task == 0; }
  bool is_alone() const { return workers == 1 && server_hosts.empty() && !has_controller; }
};

}  // namespace cnnbench::run
