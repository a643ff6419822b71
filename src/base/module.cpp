#include "base/module.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>

#include "base/child_process.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

// "CNNBENCH_BUILD_ID=SOURCES-ABI". cmake/build_id.cmake writes its definition.
extern "C" const char cnnbench_build_id[];  // NOLINT(readability-identifier-naming)

namespace cnnbench::inline base {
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

// Reads the file as data, because loading it would run its constructors. Empty if it has no ID.
std::string build_id_of(const fs::path& module) {
  // The label is no literal here, or a module's copy of this function would hold one without an ID after it.
  const std::string_view own = cnnbench_build_id;
  const std::string_view label = own.substr(0, own.size() - build_id().size());
  // In overlapping blocks: a CUDA module has tens of megabytes, which must not count in a run's peak memory.
  std::ifstream file(module, std::ios::binary);
  std::string block(size_t{1} << 16, '\0');
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    const std::string_view bytes(block.data(), file.gcount());
    if (const size_t start = bytes.find(label);
        start != std::string_view::npos && start + own.size() <= bytes.size()) {
      return std::string(bytes.substr(start + label.size(), build_id().size()));
    }
    file.seekg(-std::ssize(own), std::ios::cur);  // does nothing after the end of the file
  }
  return "";
}

void require_same_build(const ModuleName& name, const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0) {
    throw RunError(formatted("cannot load {}: '{}': {}. Make that file readable.", name.what, path.string(),
                             describe_errno(errno)));
  }
  const std::string id = build_id_of(path);
  if (id == build_id()) {
    return;
  }
  throw RunError(
      formatted("cannot load {}: '{}' {}, and this program's build ID is {}. {}", name.what, path.string(),
                id.empty() ? "has no build ID, so it is damaged or from an older cnnbench"
                           : "is from another build of cnnbench: its build ID is " + id,
                build_id(),
                sets_up_modules()
                    ? "The sources have changed since the program was built. Run the command again."
                    : "Build or install the program and the module together, from the same sources and with "
                      "the same compiler."));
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
  require_same_build(name, path);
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

std::string_view build_id() {
  const std::string_view labelled = cnnbench_build_id;
  return labelled.substr(labelled.find('=') + 1);
}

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
  const fs::path published = program_folder() / name;
  return build_id_of(published) == build_id() ? published : fs::path();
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
      "./cnnbench from a checkout, which installs them.",
      file);
}

fs::path bundled_file(std::string_view module, std::string_view file) {
  return among_modules(fs::path(module) / file);
}

}  // namespace cnnbench::inline base
