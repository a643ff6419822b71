#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "api/fields.h"

namespace cnnbench {

struct ProgramCall {
  std::filesystem::path program;
  std::string model_name;
  std::string model_text;  // empty: the flags name the model
  std::vector<std::string> flags;
  bool quiet = false;
};

// Runs the benchmark in a child, since a run handles signals, binds threads, may have to _exit(), and loads
// libraries that can start only once, or not beside the caller's. Throws a UsageError or a RunError.
Fields call_program(const ProgramCall& call);

}  // namespace cnnbench
