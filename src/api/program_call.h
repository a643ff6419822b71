#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::api {

// What the library answers to its public header, and the program to the library. Callers have the names
// compiled in (include/cnnbench/), so a field that has been released keeps its name and its form.
using Fields = std::map<std::string, std::string, std::less<>>;

template <typename Number>
std::string field_of(const std::vector<Number>& numbers) {
  const auto* bytes = reinterpret_cast<const char*>(numbers.data());
  return {bytes, bytes + numbers.size() * sizeof(Number)};
}

// The library starts the program with: this word; a MemoryFile for the names and bytes of the fields in turn;
// one with the model file, and the model's name, or two empty words; and the flags.
inline constexpr std::string_view kLibraryCall = "internal:library";

// Where the program finds that model file. Results record the flag, so it is the same in every run.
inline constexpr std::string_view kLibraryModelFile = "/dev/stdin";

struct ProgramCall {
  std::filesystem::path program;
  std::string model_name;
  std::string model_text;  // empty: the flags name the model
  std::vector<std::string> flags;
  bool quiet = false;
};

// Runs the benchmark in a child, since a run handles signals, binds threads, may have to _exit(), and loads
// libraries that can start only once, or not beside the caller's. Throws a UsageError or a RunError.
Fields call_program(const ProgramCall& call);

}  // namespace cnnbench::api
