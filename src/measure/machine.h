#pragma once

#include <filesystem>
#include <string>

namespace cnnbench {

// `root` stands for "/" below, so that tests can lay out /proc and /dev themselves.

// As the kernel names the first processor, or "unknown".
std::string cpu_name(const std::filesystem::path& root = "/");

// Whether NVIDIA's driver shows a device node. Opens none.
bool has_nvidia_device(const std::filesystem::path& root = "/");

}  // namespace cnnbench
