#pragma once

// The C++ side of entries.h. Do not use it directly.

#include <cnnbench/entries.h>

#include <algorithm>
#include <locale>
#include <memory>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace cnnbench {
inline namespace v1 {
namespace detail {

struct Deleter {
  void operator()(CnnbenchModel* model) const { cnnbench_delete_model(model); }
  void operator()(CnnbenchAnswer* answer) const { cnnbench_delete_answer(answer); }
};

class Answer {
 public:
  // Takes it over, and throws the error that it reports.
  explicit Answer(CnnbenchAnswer* answer) : answer_(answer) {
    if (answer == nullptr) {
      throw std::bad_alloc();
    }
    if (const std::string mistake = text("mistake"); !mistake.empty()) {
      throw std::invalid_argument(mistake);
    }
    if (const std::string failure = text("failure"); !failure.empty()) {
      throw std::runtime_error(failure);
    }
  }

  std::string text(const char* name) const {
    std::size_t size = 0;
    const char* bytes = cnnbench_field(answer_.get(), name, &size);
    return bytes == nullptr ? std::string() : std::string(bytes, size);
  }

  std::vector<std::string> lines(const char* name) const {
    std::istringstream stream(text(name));
    std::vector<std::string> all;
    for (std::string line; std::getline(stream, line);) {
      all.push_back(line);
    }
    return all;
  }

  template <typename Number>
  std::vector<Number> numbers(const char* name) const {
    const std::string bytes = text(name);
    std::vector<Number> all(bytes.size() / sizeof(Number));
    std::copy_n(bytes.data(), all.size() * sizeof(Number), reinterpret_cast<char*>(all.data()));
    return all;
  }

 private:
  std::unique_ptr<CnnbenchAnswer, Deleter> answer_;
};

// Alike in every locale, and with all the digits of the float that a real number becomes.
template <typename... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream.precision(9);
  ((stream << std::boolalpha) << ... << parts);
  return stream.str();
}

}  // namespace detail
}  // namespace v1
}  // namespace cnnbench
