#pragma once

#include <gtest/gtest.h>

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "cluster/join.h"

namespace cnnbench::cluster {

inline std::vector<std::unique_ptr<Transport>> local_group_of(int size) {
  std::vector<std::string> names;
  names.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    names.push_back("member " + std::to_string(rank));
  }
  return make_local_group(names);
}

// Runs work(0), work(1), ... at once, and returns what each threw.
inline std::vector<std::string> errors_of_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::string> errors(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      try {
        work(index);
      } catch (const std::exception& error) {
        errors[index] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

inline void on_threads(int count, const std::function<void(int)>& work) {
  EXPECT_EQ(errors_of_threads(count, work), std::vector<std::string>(count));
}

}  // namespace cnnbench::cluster
