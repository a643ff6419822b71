#pragma once

#include <span>
#include <string>

#include "cli/command.h"

namespace cnnbench {

// The program's side of libcnnbench. Takes the words after kLibraryCall (api/fields.h). An error goes into
// the reply, to be thrown in the caller, and is not printed.
ExitStatus answer_library_call(std::span<const std::string> arguments, const Console& console);

}  // namespace cnnbench
