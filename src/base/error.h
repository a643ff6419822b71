#pragma once

#include <stdexcept>

namespace cnnbench::inline base {

// A message names the cause with its numbers, the file or flag, and the remedy.

// The command line is wrong: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command line is fine but the run cannot go on (bad data, too little memory): exit status 1.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace cnnbench::inline base
