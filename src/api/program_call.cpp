#include "api/program_call.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "api/model_draft.h"
#include "base/child_process.h"
#include "base/error.h"
#include "base/text.h"

namespace cnnbench::api {
namespace {

// A ChildProcess stops SIGCHLD from being ignored. The caller's choice comes back at once, because the
// fields say how the run went, even if its exit status is lost.
class ChildSignalKeeper {
 public:
  ChildSignalKeeper() { sigaction(SIGCHLD, nullptr, &action_); }
  ~ChildSignalKeeper() {
    if (action_.sa_handler == SIG_IGN) {
      sigaction(SIGCHLD, &action_, nullptr);
    }
  }
  ChildSignalKeeper(const ChildSignalKeeper&) = delete;
  ChildSignalKeeper& operator=(const ChildSignalKeeper&) = delete;

 private:
  struct sigaction action_{};
};

ChildProcess start_program(const std::vector<std::string>& command, const ChildOptions& options) {
  const ChildSignalKeeper keeper;
  std::fflush(nullptr);  // or what the caller has printed would come after the run's lines
  try {
    return ChildProcess(command, options);
  } catch (const RunError& error) {
    throw RunError(formatted("{} Install cnnbench whole, or name its program in BenchmarkOptions::program.",
                             error.what()));
  }
}

// What a quiet run would have shown: its errors, or without any its last lines.
std::string last_words(const std::string& log) {
  constexpr ptrdiff_t kLines = 5;
  const std::vector<std::string> lines = split(trim(log), '\n');
  std::vector<std::string> errors = lines;
  std::erase_if(errors, [](const std::string& line) { return !line.starts_with("error: "); });
  return join(errors.empty() ? std::span(lines).last(std::min(kLines, std::ssize(lines))) : errors, "\n");
}

std::string describe_end(const std::filesystem::path& program, const ChildEnd& end) {
  if (end.signal != 0) {
    return formatted("signal {} ({}) ended the run.{}", end.signal, strsignal(end.signal),
                     end.signal == SIGKILL ? " If memory ran out, give a smaller --batch_size." : "");
  }
  return formatted("'{}' ended with status {} and no result.", program.string(), end.exit_status);
}

}  // namespace

Fields call_program(const ProgramCall& call) {
  const MemoryFile reply;
  const MemoryFile model;
  const MemoryFile log;
  write_in_place(model.path(), call.model_text);
  std::vector<std::string> command = {call.program.string(), std::string(kLibraryCall), reply.path().string(),
                                      call.model_text.empty() ? "" : model.path().string(), call.model_name};
  command.insert(command.end(), call.flags.begin(), call.flags.end());
  const int streams = call.quiet ? log.descriptor() : -1;
  const ChildEnd end = start_program(command, {.output = streams, .errors = streams}).wait();

  Fields fields;
  const std::vector<std::string> texts = reply.texts();
  for (size_t index = 0; index + 1 < texts.size(); index += 2) {
    fields[texts[index]] = texts[index + 1];
  }
  if (fields.contains("mistake")) {
    throw UsageError(call.model_text.empty()
                         ? fields["mistake"]
                         : blame_model(fields["mistake"], kLibraryModelFile, call.model_name));
  }
  if (fields.contains("failure")) {
    throw RunError(fields["failure"]);
  }
  if (fields.empty() || fields.contains("failed")) {
    throw RunError((fields.empty() ? describe_end(call.program, end) : fields["failed"]) +
                   (call.quiet ? "\n" + last_words(log.contents()) : " See its messages on standard error."));
  }
  return fields;
}

}  // namespace cnnbench::api
