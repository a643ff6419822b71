#pragma once

#include <string>
#include <string_view>

#include "base/format.h"

namespace cnnbench {

// Any bytes as a quoted string of protobuf's text form.
inline std::string text_proto_string(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    const bool plain = code >= ' ' && code <= '~' && byte != '"' && byte != '\\';
    text += plain ? std::string(1, byte) : formatted("\\{:03o}", code);
  }
  return text + '"';
}

}  // namespace cnnbench
