#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace cnnbench::inline base {

// The file that this process runs.
std::filesystem::path own_program();

struct ChildOptions {
  std::vector<std::pair<std::string, std::string>> environment;  // added to ours
  // Descriptors for its standard output and error. -1 leaves it ours.
  int output = -1;
  int errors = -1;
  std::vector<int> cpus;                      // that it may use; empty: ours
  std::vector<std::string> hidden_variables;  // those of ours whose names start with one of these
  int orphan_signal = SIGTERM;                // what it gets if the thread that started it dies
  bool keeps_input = false;                   // else it gets no standard input
  std::vector<int> blocked_signals;
};

struct ChildEnd {
  int exit_status = 0;
  int signal = 0;  // that ended it, if any did

  bool succeeded() const { return exit_status == 0 && signal == 0; }
};

// A program in a process group of its own, started without a shell. The group is killed if this object goes
// while it runs.
class ChildProcess {
 public:
  // Looks for the first word on the PATH. Throws a RunError if it cannot be started.
  explicit ChildProcess(const std::vector<std::string>& command, const ChildOptions& options = {});
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  pid_t pid() const { return pid_; }
  // Empty if it still runs after that time.
  std::optional<ChildEnd> wait_for(double seconds);
  ChildEnd wait();
  void send_signal(int signal) const;  // to its whole group

 private:
  pid_t pid_ = 0;
  int end_notice_ = -1;  // a descriptor that becomes readable when it ends, if the kernel has those
  std::optional<ChildEnd> end_;
};

struct ChildOutput {
  std::string text;
  bool succeeded = false;
};

// Runs the command to its end, and returns its standard output.
ChildOutput run_for_output(const std::vector<std::string>& command);

// A file without a name, for what a process and its child have to tell each other. Unlike a pipe it never
// blocks, and unlike a temporary file it needs no folder and leaves nothing behind. Children inherit it.
class MemoryFile {
 public:
  MemoryFile();  // throws a RunError
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::filesystem::path path() const;  // holds in a child too
  std::string contents() const;

  // What write_texts() has left. Empty unless it finished.
  std::vector<std::string> texts() const;

 private:
  int descriptor_ = -1;
};

// For the path of a MemoryFile. Both throw a RunError.
void write_in_place(const std::filesystem::path& file, const std::string& contents);
void write_texts(const std::filesystem::path& file, std::span<const std::string> texts);

}  // namespace cnnbench::inline base
