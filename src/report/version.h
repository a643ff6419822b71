#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cnnbench::report {

std::string_view version();  // "0.1.0"

std::string_view major_and_minor(std::string_view version);  // "1.12" of "1.12.0", as a header prints it

struct Revision {
  std::string_view commit;       // empty if the sources do not tell
  std::optional<bool> modified;  // whether they differed from that commit; only git can tell
};

// Its definition is written by revision.cmake, as the program is built.
Revision source_revision();

std::string_view compiler_version();

// By name, those of the core program. Where a library can tell, it is the one that was loaded.
std::vector<std::pair<std::string, std::string>> library_versions();

}  // namespace cnnbench::report
