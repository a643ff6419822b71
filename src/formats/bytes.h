#pragma once

#include <bit>
#include <string_view>

#include "base/error.h"

namespace cnnbench {

static_assert(std::endian::native == std::endian::little,
              "files are read and written without swapping bytes");

// A fault in bytes whose origin the parser does not know. The message gives only the cause: whoever knows
// the file catches this, and adds the place and the remedy.
class FormatError : public RunError {
 public:
  using RunError::RunError;
};

// From the start of `bytes`, which must be long enough but need not be aligned.
template <typename Number>
Number load_little_endian(std::string_view bytes) {
  Number number{};
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

}  // namespace cnnbench
