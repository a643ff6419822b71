#pragma once

#include <span>
#include <string_view>

// The ways in which pickles spell strings. Each function decodes in place, to one byte for each character:
// its Latin-1 code, or '?' if it has none. Each throws a FormatError on a malformed spelling.

namespace cnnbench {

std::string_view decode_utf8(std::span<char> text);

// Python 2's repr() of a string: in quotes, with backslash escapes.
std::string_view decode_quoted(std::span<char> text);

// Python's raw-unicode-escape: Latin-1 in which only \uXXXX and \UXXXXXXXX are special.
std::string_view decode_unicode_escapes(std::span<char> text);

}  // namespace cnnbench
