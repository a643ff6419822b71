#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <new>
#include <span>
#include <string>
#include <vector>

#include "api/fields.h"
#include "base/error.h"
#include "base/signals.h"
#include "cli/commands/table.h"
#include "cli/doctor/abilities.h"
#include "cli/flag_parser.h"
#include "cli/library_call.h"
#include "cli/main_job.h"
#include "report/console.h"

namespace cnnbench {
namespace {

using enum ExitStatus;

// The next file to be opened would take the number of a closed stream, and get its messages. Standard output
// is opened for reading, so that losing the figures is still an error.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY) < 0) {
      open("/", O_RDONLY);  // in a chroot without /dev
    }
  }
}

void prepare_process() {
  occupy_closed_streams();
  // A closed pipe and a file-size limit then make write() fail, which can be reported, instead of killing.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  handle_stop_signals(exit_on_signal);
#ifdef M_ARENA_MAX
  // glibc reserves 64 MiB of addresses for each thread that allocates. Under ulimit -v, that would take
  // the room that the memory check has promised to the batch.
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }
#endif
}

ExitStatus run(const std::vector<std::string>& arguments, const Console& console) {
  if (!arguments.empty()) {
    const std::span rest = std::span(arguments).subspan(1);
    if (const Command* command = find_command(arguments.front())) {
      return run_command(*command, rest, console);
    }
    if (arguments.front() == kLibraryCall) {
      return answer_library_call(rest, console);
    }
    if (arguments.front() == kProbeCall) {
      answer_probe_call(rest);
    }
  }
  return run_main_job(parse_flags(arguments), console).failed ? kFailedRun : kSuccess;
}

ExitStatus run_and_report_errors(int argc, char** argv) {
  const Console console;
  try {
    return run({argv + 1, argv + argc}, console);
  } catch (const FlagSyntaxError& error) {
    console.remark("FATAL Flags parsing error: ", error.what());  // absl's words, which scripts look for
    return kWrongCommandLine;
  } catch (const UsageError& error) {
    console.error(error.what());
    return kWrongCommandLine;
  } catch (const std::bad_alloc&) {
    console.error("out of memory. Free some, or give a smaller --batch_size.");
  } catch (const std::exception& error) {
    console.error(error.what());
  } catch (...) {
    console.error("a library failed without saying why.");
  }
  return kFailedRun;
}

}  // namespace
}  // namespace cnnbench

int main(int argc, char** argv) {
  cnnbench::prepare_process();
  return static_cast<int>(cnnbench::run_and_report_errors(argc, argv));
}
