#include "run/job_config.h"

#include "base/format.h"

namespace cnnbench {

std::vector<Member> JobConfig::members() const {
  std::vector<Member> members;
  const auto add = [&](const char* job, const std::vector<std::string>& hosts) {
    for (size_t index = 0; index < hosts.size(); ++index) {
      members.push_back({.name = formatted("{} {}", job, index), .address = hosts[index]});
    }
  };
  add("worker", worker_hosts);
  add("ps", server_hosts);
  if (has_controller) {
    members.push_back({.name = "the controller", .address = controller_host});
  }
  return members;
}

}  // namespace cnnbench
