#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <string>
#include <string_view>

// Marks the one function that a module exports: `CNNBENCH_MODULE_ENTRY const void* cnnbench_module()`.
#define CNNBENCH_MODULE_ENTRY extern "C" __attribute__((visibility("default")))

namespace cnnbench::inline base {

// A part of cnnbench whose libraries a machine may lack. It is loaded on demand, and stays loaded. It has its
// own copy of the rest of cnnbench's code, so it shares no global or thread-local variable with the program.
struct ModuleName {
  std::string_view file;    // without ".so", as in "mpi"
  std::string_view what;    // for errors, as in "the MPI transport"
  std::string_view remedy;  // ends those errors: what it needs, or how to do without
};

// "SOURCES-ABI": a digest of the sources, and one of the compiler and the options that change the layout of
// types. The program and its modules pass each other C++ objects, so both must have the same.
std::string_view build_id();

// Returns what the module's entry returns. Throws a RunError if the module is missing, cannot be loaded or
// has another build ID. In that last case none of its code has run.
const void* load_module(const ModuleName& name);

template <typename Interface>
const Interface& load_module_as(const ModuleName& name) {
  return *static_cast<const Interface*>(load_module(name));
}

// Whether load_module() builds what is missing, as it does under the launcher.
bool sets_up_modules();
// The module's file, without setting anything up. Empty if there is none, or if the launcher would
// first rebuild it.
std::filesystem::path built_module(std::string_view file);
// As load_module(), but takes only built_module().
const void* load_built_module(const ModuleName& name);
// A sentence on how to add the module to this kind of installation.
std::string module_remedy(std::string_view file);

// A file of the library that scripts/bundle has packed with a module, as in ("mpi", "bin/mpirun"). Empty if
// there is none.
std::filesystem::path bundled_file(std::string_view module, std::string_view file);

// A C library that the machine may lack, such as a driver's. It stays loaded.
class SharedLibrary {
 public:
  static constexpr int kAbsent = -1;

  explicit SharedLibrary(const char* file) : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {}

  bool loaded() const { return handle_ != nullptr; }

  // For functions that return a status. The arguments must have the very types of its parameters.
  template <typename... Arguments>
  int call(const char* function, Arguments... arguments) const {
    void* address = loaded() ? dlsym(handle_, function) : nullptr;
    return address == nullptr ? kAbsent : reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }

 private:
  void* handle_;
};

}  // namespace cnnbench::inline base
