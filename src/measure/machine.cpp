#include "measure/machine.h"

#include <fstream>
#include <string_view>

#include "base/text.h"

namespace cnnbench {

std::string cpu_name(const std::filesystem::path& root) {
  // Line by line, because the kernel takes a while over each processor's entry.
  std::ifstream file(root / "proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) {
      return std::string(trim(std::string_view(line).substr(line.find(':') + 1)));
    }
  }
  return "unknown";
}

bool has_nvidia_device(const std::filesystem::path& root) {
  // The control node, since a container may be given any one of nvidia0, nvidia1, ...
  std::error_code ignored;
  return std::filesystem::exists(root / "dev/nvidiactl", ignored);
}

}  // namespace cnnbench
