#pragma once

#include <cstdio>
#include <string_view>

namespace cnnbench::report {

// Standard output carries only what tf_cnn_benchmarks prints, because scripts read it; everything else goes
// to standard error. Each call ends its line and flushes, so that a killed job leaves its log behind.
class Console {
 public:
  explicit Console(std::FILE* output = stdout, std::FILE* errors = stderr)
      : output_(output), errors_(errors) {}

  // To standard output. Throws a RunError if that fails: nobody would see the figure.
  void print(std::string_view text) const;

  // To standard error. These neither allocate nor throw.
  void remark(std::string_view text) const { remark("", text); }
  void note(std::string_view text) const { remark("note: ", text); }
  void warning(std::string_view text) const { remark("warning: ", text); }
  void error(std::string_view text) const { remark("error: ", text); }
  void remark(const char* prefix, std::string_view text) const;

 private:
  std::FILE* output_;
  std::FILE* errors_;
};

}  // namespace cnnbench::report
