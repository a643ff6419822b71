#include "report/console.h"

#include <cerrno>

#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"

namespace cnnbench::report {
namespace {

// One call, so that the lines of processes that share a stream do not mix.
bool write_line(std::FILE* stream, const char* prefix, std::string_view text) {
  return std::fprintf(stream, "%s%.*s\n", prefix, static_cast<int>(text.size()), text.data()) >= 0 &&
         std::fflush(stream) == 0;
}

}  // namespace

void Console::print(std::string_view text) const {
  if (write_line(output_, "", text)) {
    return;
  }
  // A signal that took the reader with it must not keep the run from writing its files.
  if (const int error = errno; !stop_is_under_way()) {
    throw RunError("cannot write to standard output: " + describe_errno(error) +
                   ". Keep its reader open, or send it to a disk with free space.");
  }
}

void Console::remark(const char* prefix, std::string_view text) const {
  write_line(errors_, prefix, text);  // a failure of standard error cannot be reported
}

}  // namespace cnnbench::report
