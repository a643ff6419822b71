#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cnnbench {

// A hidden folder in the target, where files wait until all are whole. One process at a time can have it.
// Every failure is a RunError.
class Staging {
 public:
  // Makes the target if need be, and clears away what a killed conversion on this host has left.
  explicit Staging(std::filesystem::path target);
  ~Staging();  // discards what was not published
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  // Where to write the file that is to have this name in the target.
  std::filesystem::path add(const std::string& name);
  // Puts all those files into the target, or none. It replaces nothing there.
  void publish() const;

 private:
  void take_over();
  [[noreturn]] void fail(int code) const;

  std::filesystem::path target_;
  std::filesystem::path path_;
  int lock_ = -1;
  std::vector<std::string> names_;
};

}  // namespace cnnbench
