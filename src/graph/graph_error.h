#pragma once

#include <stdexcept>

namespace cnnbench {

// A network is malformed, as when shapes disagree. Thrown while it is built, never while it runs.
class GraphError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace cnnbench
