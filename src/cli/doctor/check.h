#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cnnbench {

// One thing that the doctor has looked at.
struct Check {
  enum class Status : uint8_t {
    kOk,
    kOnDemand,  // the launcher sets it up when a run first needs it
    kMissing,
    kSlow,
    kBroken,  // it is there, and does not work
  };

  std::string name;  // for programs too; once released, it keeps its meaning
  Status status = Status::kOk;
  std::string detail;
  std::string remedy;
};

using Checks = std::vector<Check>;

}  // namespace cnnbench
