#include "cli/version_text.h"

#include <vector>

#include "base/format.h"
#include "base/module.h"
#include "base/text.h"
#include "engines/registry.h"
#include "report/version.h"

namespace cnnbench {
namespace {

std::string with_presence(std::string_view module) {
  if (!built_module(module).empty()) {
    return std::string(module);
  }
  return formatted("{} ({})", module, sets_up_modules() ? "set up on first use" : "not installed");
}

}  // namespace

std::string revision_text() {
  const Revision revision = source_revision();
  return revision.commit.empty()
             ? "unknown"
             : formatted("{}{}", revision.commit, revision.modified == true ? " (modified)" : "");
}

std::string version_text() {
  std::vector<std::string> libraries;
  for (const auto& [name, number] : library_versions()) {
    libraries.push_back(name + " " + number);
  }
  std::vector<std::string> engines;
  for (const EngineRecord* record : engine_records()) {
    engines.push_back(record->module ? with_presence(record->module->file) : std::string(record->name));
  }
  return formatted("cnnbench {}\nrevision: {}\ncompiler: {}\nlibraries: {}\nengines: {}\ntransports: {}, {}",
                   version(), revision_text(), compiler_version(), join(libraries, ", "), join(engines, ", "),
                   with_presence("mpi"), with_presence("grpc"));
}

}  // namespace cnnbench
