#include "base/module.h"

#include <dlfcn.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "base/child_process.h"
#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

// The launcher puts this script beside the program that it builds.
constexpr const char* kModuleProvider = "provide-module";
// A package leaves this sentence among the modules, with MODULE for the name of the one that is missing.
constexpr const char* kRemedyFile = "remedy.txt";
// The environment variables that must name a bundled library's folder, since it was built for another.
constexpr const char* kPrefixVariablesFile = "prefix_variables.txt";

fs::path program_folder() { return own_program().parent_path(); }

// Empty if no folder of modules holds it.
fs::path among_modules(const fs::path& file) {
  std::error_code ignored;
  // A build folder, its tests, an installation, and a bundle.
  for (const char* folder : {"modules", "../../modules", CNNBENCH_INSTALLED_MODULES, "../lib/cnnbench"}) {
    if (const fs::path path = program_folder() / folder / file; fs::exists(path, ignored)) {
      return path.lexically_normal();
    }
  }
  return {};
}

fs::path require_built_module(const ModuleName& name) {
  fs::path path = built_module(name.file);
  if (path.empty()) {
    throw RunError(formatted("this cnnbench was built without {}. {} {}", name.what, module_remedy(name.file),
                             name.remedy));
  }
  return path;
}

fs::path set_up_module(const ModuleName& name) {
  const ChildOutput provided =
      run_for_output({(program_folder() / kModuleProvider).string(), std::string(name.file)});
  if (!provided.succeeded) {
    throw RunError(formatted("{} could not be set up; see above. {}", name.what, name.remedy));
  }
  return provided.text.substr(0, provided.text.find('\n'));
}

// The user's values are replaced, because they belong to another copy of the library.
void set_prefix_variables(std::string_view module) {
  const fs::path list = bundled_file(module, kPrefixVariablesFile);
  if (const auto variables = read_file_if_present(list)) {
    for (const std::string& variable : split(trim(*variables), '\n')) {
      setenv(variable.c_str(), list.parent_path().c_str(), /*replace=*/1);
    }
  }
}

const void* load_once(const ModuleName& name, fs::path (*find)(const ModuleName&)) {
  static std::mutex mutex;
  static std::map<std::string, const void*, std::less<>> loaded;
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded.find(name.file); found != loaded.end()) {
    return found->second;
  }
  const fs::path path = find(name);
  set_prefix_variables(name.file);
  // Global, because MPI libraries load plug-ins that look for their symbols there.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "cnnbench_module");
  if (entry == nullptr) {
    throw RunError(formatted("cannot load {}: {}. {}", name.what, dlerror(), name.remedy));
  }
  return loaded[std::string(name.file)] = reinterpret_cast<const void* (*)()>(entry)();
}

}  // namespace

const void* load_module(const ModuleName& name) {
  return load_once(name, sets_up_modules() ? set_up_module : require_built_module);
}

bool sets_up_modules() {
  std::error_code ignored;
  return fs::exists(program_folder() / kModuleProvider, ignored);
}

fs::path built_module(std::string_view file) {
  const std::string name = std::string(file) + ".so";
  if (!sets_up_modules()) {
    return among_modules(name);
  }
  // One that was built from earlier sources may not fit this program. A missing file has the earliest time.
  const fs::path published = program_folder() / name;
  std::error_code ignored;
  return fs::last_write_time(published, ignored) >= fs::last_write_time(own_program(), ignored) ? published
                                                                                                : fs::path();
}

const void* load_built_module(const ModuleName& name) { return load_once(name, require_built_module); }

std::string module_remedy(std::string_view file) {
  constexpr std::string_view kPlaceholder = "MODULE";
  if (const auto text = read_file_if_present(among_modules(kRemedyFile))) {
    std::string remedy(trim(*text));
    const size_t place = remedy.find(kPlaceholder);
    return place == std::string::npos ? remedy : remedy.replace(place, kPlaceholder.size(), file);
  }
  return formatted(
      "Build it with {} in CMake's CNNBENCH_MODULES and its libraries in CMAKE_PREFIX_PATH, or run "
      "./cnnbench "
      "from a checkout, which installs them.",
      file);
}

fs::path bundled_file(std::string_view module, std::string_view file) {
  return among_modules(fs::path(module) / file);
}

}  // namespace cnnbench
