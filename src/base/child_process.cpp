#include "base/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <fstream>
#include <limits>
#include <tuple>

#include "base/clock.h"
#include "base/cpu_layout.h"
#include "base/error.h"
#include "base/files.h"
#include "base/kernel_files.h"
#include "base/text.h"

namespace cnnbench::inline base {
namespace {

class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) {
      throw RunError(formatted("cannot make a pipe: {}. Raise ulimit -n.", describe_errno(errno)));
    }
  }
  ~Pipe() { std::ranges::for_each(ends_, close); }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  int writer() const { return ends_[1]; }

  // Until every other writer has closed it.
  std::string drain() {
    close(std::exchange(ends_[1], -1));
    std::string text;
    std::array<char, 4096> block{};
    for (ssize_t count = 0; (count = read(ends_[0], block.data(), block.size())) != 0;) {
      if (count > 0) {
        text.append(block.data(), count);
      } else if (errno != EINTR) {
        break;
      }
    }
    return text;
  }

 private:
  std::array<int, 2> ends_{};
};

std::vector<std::string> environment_with(const ChildOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto hides = [&](const std::string& start) { return std::string_view(*entry).starts_with(start); };
    if (std::ranges::none_of(options.hidden_variables, hides)) {
      entries.emplace_back(*entry);
    }
  }
  for (const auto& [name, value] : options.environment) {
    const std::string start = name + "=";
    std::erase_if(entries, [&](const std::string& entry) { return entry.starts_with(start); });
    entries.push_back(start + value);
  }
  return entries;
}

std::vector<char*> c_strings(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return pointers;
}

// Between fork and exec, where nothing may be allocated. Returns only if it fails.
void become(char* const* command, char* const* environment, const ChildOptions& options) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, options.orphan_signal);
  std::signal(options.orphan_signal, SIG_DFL);
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : options.blocked_signals) {
    sigaddset(&blocked, signal);
  }
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  std::signal(SIGTTOU, SIG_IGN);  // its group is in the terminal's background, but may write to it
  if ((options.cpus.empty() || AffinityMask(options.cpus).apply()) &&
      (options.keeps_input || dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0) &&
      (options.output < 0 || dup2(options.output, STDOUT_FILENO) >= 0) &&
      (options.errors < 0 || dup2(options.errors, STDERR_FILENO) >= 0)) {
    execvpe(command[0], command, environment);
  }
}

ChildEnd end_of(int status) {
  return WIFSIGNALED(status) ? ChildEnd{.signal = WTERMSIG(status)} : ChildEnd{WEXITSTATUS(status)};
}

}  // namespace

std::filesystem::path own_program() {
  // A rebuild replaces the file under a program that runs.
  constexpr std::string_view kReplaced = " (deleted)";
  std::string path = std::filesystem::read_symlink("/proc/self/exe").string();
  if (path.ends_with(kReplaced)) {
    path.resize(path.size() - kReplaced.size());
  }
  return path;
}

ChildProcess::ChildProcess(const std::vector<std::string>& command, const ChildOptions& options) {
  const std::vector<std::string> environment = environment_with(options);
  const std::vector<char*> words = c_strings(command);
  const std::vector<char*> entries = c_strings(environment);
  // If our parent left SIGCHLD ignored, the kernel would keep no exit status.
  if (struct sigaction old{}; sigaction(SIGCHLD, nullptr, &old) == 0 && old.sa_handler == SIG_IGN) {
    std::signal(SIGCHLD, SIG_DFL);
  }
  Pipe failure;
  pid_ = fork();
  if (pid_ == 0) {
    become(words.data(), entries.data(), options);
    const auto reason = static_cast<char>(errno);
    std::ignore = write(failure.writer(), &reason, 1);
    _exit(1);
  }
  const std::string reason = pid_ < 0 ? std::string(1, static_cast<char>(errno)) : failure.drain();
  if (!reason.empty()) {
    if (pid_ > 0) {
      wait();
    }
    throw RunError(formatted("cannot start '{}': {}.", command.at(0),
                             describe_errno(static_cast<unsigned char>(reason[0]))));
  }
#ifdef SYS_pidfd_open
  end_notice_ = static_cast<int>(syscall(SYS_pidfd_open, pid_, 0));
#endif
}

ChildProcess::~ChildProcess() {
  send_signal(SIGKILL);
  wait();
  close(end_notice_);
}

std::optional<ChildEnd> ChildProcess::wait_for(double seconds) {
  for (const Stopwatch waited; !end_;) {
    int status = 0;
    const double left = seconds - waited.seconds();
    if (const pid_t ended = waitpid(pid_, &status, WNOHANG); ended != 0) {
      end_ = ended == pid_ ? end_of(status) : ChildEnd{.exit_status = 1};
    } else if (left <= 0) {
      break;
    } else {  // each waking takes a core from a child that is being timed
      pollfd notice{.fd = end_notice_, .events = POLLIN};
      poll(&notice, 1, static_cast<int>(std::ceil(1000 * std::min(left, end_notice_ >= 0 ? 60 : 0.02))));
    }
  }
  return end_;
}

ChildEnd ChildProcess::wait() { return *wait_for(std::numeric_limits<double>::infinity()); }

void ChildProcess::send_signal(int signal) const {
  if (!end_) {
    kill(-pid_, signal);
  }
}

ChildOutput run_for_output(const std::vector<std::string>& command) {
  Pipe output;
  ChildProcess child(command, {.output = output.writer()});
  std::string text = output.drain();
  return {.text = std::move(text), .succeeded = child.wait().succeeded()};
}

namespace {

constexpr std::string_view kEndOfTexts = "end";

}  // namespace

MemoryFile::MemoryFile() {
  const auto first = static_cast<int>(syscall(SYS_memfd_create, "cnnbench", 0));
  // If one of our standard streams is closed, the file would take its number, and a child lose it.
  descriptor_ = first < 0 ? first : fcntl(first, F_DUPFD, STDERR_FILENO + 1);
  const int code = errno;
  close(first);
  if (descriptor_ < 0) {
    throw RunError(formatted("cannot make a file in memory: {}. Raise ulimit -n.", describe_errno(code)));
  }
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::filesystem::path MemoryFile::path() const { return formatted("/proc/self/fd/{}", descriptor_); }

std::string MemoryFile::contents() const { return read_file_if_present(path()).value_or(""); }

std::vector<std::string> MemoryFile::texts() const {
  const std::string all = contents();
  std::vector<std::string> texts;
  for (std::string_view rest = all; rest != kEndOfTexts;) {
    const std::optional<int64_t> size = leading_number(rest);
    const size_t colon = rest.find(':');
    if (!size || colon == std::string_view::npos || static_cast<size_t>(*size) >= rest.size() - colon) {
      return {};
    }
    texts.emplace_back(rest.substr(colon + 1, *size));
    rest.remove_prefix(colon + 1 + *size);
  }
  return texts;
}

void write_in_place(const std::filesystem::path& file, const std::string& contents) {
  if (!(std::ofstream(file, std::ios::binary) << contents << std::flush)) {
    throw RunError(formatted("cannot write '{}': {}. Check that /proc is mounted, and ulimit -f.",
                             file.string(), describe_errno(errno)));
  }
}

void write_texts(const std::filesystem::path& file, std::span<const std::string> texts) {
  std::string all;
  for (const std::string& text : texts) {
    all += std::to_string(text.size()) + ":" + text;
  }
  write_in_place(file, all.append(kEndOfTexts));
}

}  // namespace cnnbench::inline base
