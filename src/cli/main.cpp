#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cli/commands/table.h"
#include "cli/config/model_flags.h"
#include "cli/configure.h"
#include "cli/flag_parser.h"
#include "cli/help.h"
#include "report/console.h"
#include "report/run_log.h"
#include "report/version.h"
#include "run/benchmark.h"

namespace cnnbench {
namespace {

using enum ExitStatus;

void prepare_process() {
  // A closed pipe and a file-size limit then make write() fail, which can be reported, instead of killing.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef M_ARENA_MAX
  // glibc reserves 64 MiB of addresses for each thread that allocates. Under ulimit -v, that would take
  // the room that the memory check has promised to the batch.
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }
#endif
}

// What to print instead of running.
std::optional<std::string> information_asked_for(const FlagValues& flags) {
  if (flags.boolean("help") || flags.boolean("helpshort") || flags.boolean("helpfull")) {
    return help_text(flags.boolean("helpfull"));
  }
  if (flags.boolean("helpxml")) {
    return help_xml();
  }
  if (flags.boolean("version")) {
    return "cnnbench " + std::string(version());
  }
  return std::nullopt;
}

ExitStatus run(const std::vector<std::string>& arguments, const Console& console) {
  if (const Command* command = arguments.empty() ? nullptr : find_command(arguments.front())) {
    return run_command(*command, std::span(arguments).subspan(1), console);
  }
  ParsedFlags parsed = parse_flags(arguments);
  if (const std::optional<std::string> information = information_asked_for(parsed.values)) {
    console.print(*information);
    return kSuccess;
  }
  adopt_model_defaults(parsed.values);
  const bool dry_run = parsed.values.boolean("dry_run");
  const RunConfig config = configure(std::move(parsed), [&](const std::string& note) { console.note(note); });
  for (const Warning& warning : config.warnings) {
    console.warning(warning.message);
  }
  if (dry_run) {
    console.print(format_header(config.setup));
    return kSuccess;
  }
  return run_benchmark(config, console).failed ? kFailedRun : kSuccess;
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
