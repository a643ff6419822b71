#include "base/format.h"

namespace cnnbench {

std::string format_arguments(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

}  // namespace cnnbench
