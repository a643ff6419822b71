#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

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

}  // namespace cnnbench
