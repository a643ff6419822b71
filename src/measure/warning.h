#pragma once

#include <string>

namespace cnnbench {

// A reason to distrust a run's figures.
struct Warning {
  std::string code;  // for programs; once released, it keeps its meaning
  std::string message;
};

}  // namespace cnnbench
