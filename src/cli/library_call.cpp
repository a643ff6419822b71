#include "cli/library_call.h"

#include <csignal>
#include <cstdio>
#include <utility>

#include "api/fields.h"
#include "base/error.h"
#include "base/format.h"
#include "base/memory_file.h"
#include "cli/main_job.h"
#include "report/result_json.h"
#include "training/updates/alongside.h"

namespace cnnbench {
namespace {

Fields fields_of(const Outcome& outcome) {
  const Result& result = outcome.result;
  Fields fields = {
      {"images_per_second", field_of<double>({result.images_per_second()})},
      {"step_seconds", field_of(result.timings.step_seconds)},
      {"losses", field_of(std::vector<double>(result.timings.losses.begin(), result.timings.losses.end()))},
      {"peak_memory_bytes", field_of<int64_t>({result.peak_memory_bytes})}};
  for (const Warning& warning : result.warnings) {
    fields["warnings"] += warning.message + "\n";
  }
  if (!result.setup.model.empty()) {
    fields["json"] = format_result_json(result);
  }
  if (outcome.failed) {
    fields["failed"] = result.partial ? "a signal interrupted the run." : "the run failed.";
  }
  return fields;
}

void adopt_callers_model(const std::string& file, FlagValues& flags) {
  if (flags.given("model")) {
    throw UsageError(flags.argument("model") +
                     " names a second model. Leave the flag out, or call benchmark() without a Model.");
  }
  if (std::freopen(file.c_str(), "r", stdin) == nullptr) {
    throw RunError(
        formatted("the model did not arrive in {}. Let the program inherit its descriptors.", file));
  }
  flags.set(*find_flag("model"), kLibraryModelFile);
}

// The caller's thread may have blocked them, and the run must still end if the caller dies.
void unblock_signals() {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

ExitStatus answer_library_call(std::span<const std::string> arguments, const Console& console) {
  constexpr size_t kOwnWords = 3;
  if (arguments.size() < kOwnWords || !arguments[0].starts_with("/proc/self/fd/")) {
    throw UsageError(formatted("{} is for libcnnbench alone. See cnnbench --help.", kLibraryCall));
  }
  unblock_signals();
  Fields fields;
  try {
    ParsedFlags parsed = parse_flags(arguments.subspan(kOwnWords));
    if (!arguments[1].empty()) {
      adopt_callers_model(arguments[1], parsed.values);
    }
    fields = fields_of(run_main_job(std::move(parsed), console, arguments[2]));
  } catch (const UsageError& error) {
    fields["mistake"] = error.what();
  } catch (...) {
    fields["failure"] = current_failure();
  }
  std::vector<std::string> texts;
  for (const auto& [name, bytes] : fields) {
    texts.insert(texts.end(), {name, bytes});
  }
  write_texts(arguments[0], texts);
  if (fields.contains("mistake")) {
    return ExitStatus::kWrongCommandLine;
  }
  return fields.contains("failure") || fields.contains("failed") ? ExitStatus::kFailedRun
                                                                 : ExitStatus::kSuccess;
}

}  // namespace cnnbench
