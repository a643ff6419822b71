#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Marks the one function that a module exports: `CNNBENCH_MODULE_ENTRY const void* cnnbench_module()`.
#define CNNBENCH_MODULE_ENTRY extern "C" __attribute__((visibility("default")))

namespace cnnbench {

// A part of cnnbench whose libraries a machine may lack. It is loaded on demand, and stays loaded. It has its
// own copy of the rest of cnnbench's code, so it shares no global or thread-local variable with the program.
struct ModuleName {
  std::string_view file;    // without ".so", as in "mpi"
  std::string_view what;    // for errors, as in "the MPI transport"
  std::string_view remedy;  // ends those errors: what it needs, or how to do without
};

// Returns what the module's entry does. Throws a RunError that says why it cannot be had.
const void* load_module(const ModuleName& name);

template <typename Interface>
const Interface& load_module_as(const ModuleName& name) {
  return *static_cast<const Interface*>(load_module(name));
}

// Whether load_module() builds what is missing, as it does under the launcher.
bool sets_up_modules();
// The module's file, without setting anything up. Empty if there is none, or it is older than the launcher's
// program.
std::filesystem::path built_module(std::string_view file);
// As load_module(), but takes only built_module().
const void* load_built_module(const ModuleName& name);
// A sentence on how to add the module to this kind of installation.
std::string module_remedy(std::string_view file);

// A file of the library that scripts/bundle has packed with a module, as in ("mpi", "bin/mpirun"). Empty if
// there is none.
std::filesystem::path bundled_file(std::string_view module, std::string_view file);

}  // namespace cnnbench
